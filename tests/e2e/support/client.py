"""`pam-k8s-oidc run` around a stand-in for ssh, which shows whatever prompts a test chooses. Needs no root."""

import json
import sys

# Calls the askpass as ssh or sudo does, once for each prompt, and prints the answers, with null for none.
ASKER = """
import json, os, subprocess, sys
done = [subprocess.run([os.environ[sys.argv[1]], prompt], stdout=subprocess.PIPE, text=True) for prompt in sys.argv[2:]]
print(json.dumps([each.stdout.removesuffix("\\n") if each.returncode == 0 else None for each in done]))
"""
WHOLE = "deploy@bastion's password: "
NO_TERMINAL = {"under": ["setsid", "--wait"]}


def asker(*prompts, variable="SSH_ASKPASS"):
    return [sys.executable, "-BIS", "-c", ASKER, variable, *prompts]


def ask(host, options, *prompts, variable="SSH_ASKPASS", **more):
    """Returns a CompletedProcess, with `answers` if the command ran."""
    done = host.command("run", *options, "--", *asker(*prompts, variable=variable), **{**NO_TERMINAL, **more})
    done.answers = json.loads(done.stdout) if done.stdout else None
    return done


def logins(host, options, *between, **more):
    """Logs in once, and again after each of these shell commands. Returns the tokens, with None for none."""
    script = "; ".join(['"$@"', *(f'{command}; "$@"' for command in between)])
    done = host.command("run", *options, "--", "sh", "-c", script, "sh", *asker(WHOLE), **{**NO_TERMINAL, **more})
    assert done.returncode == 0, done.output
    return [json.loads(line)[0] for line in done.stdout.splitlines()]
