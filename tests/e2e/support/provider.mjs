// Serves oidc-provider over HTTPS on loopback: node provider.mjs SETTINGS.json. See provider.py.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { createRequire } from 'node:module';

const settings = JSON.parse(readFileSync(process.argv[2]));
const { default: Provider } = await import(createRequire(`${settings.packages}/`).resolve('oidc-provider'));

const provider = new Provider(settings.url, {
  clients: settings.clients,
  jwks: { keys: [settings.key] },
  cookies: { keys: [settings.cookieKey] },
  claims: { openid: ['sub'], email: ['email', 'email_verified'], groups: ['groups'] },
  conformIdTokenClaims: false,
  features: { deviceFlow: { enabled: true }, revocation: { enabled: true } },
  issueRefreshToken: () => true,
  expiresWithSession: () => false,
  findAccount: (context, id) =>
    settings.accounts[id] && { accountId: id, claims: () => ({ sub: id, ...settings.accounts[id] }) },
  ttl: settings.ttl,
});

createServer({ cert: readFileSync(settings.cert), key: readFileSync(settings.tlsKey) }, provider.callback())
  .listen(settings.port, '127.0.0.1');
