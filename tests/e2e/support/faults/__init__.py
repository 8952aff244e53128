"""What the fault tests share: a PAM application for many logins, kinds of login, and servers that misbehave."""
