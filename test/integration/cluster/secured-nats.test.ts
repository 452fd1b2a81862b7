import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { nkeys } from '@nats-io/transport-node';
import { expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../../protocol/client.ts';
import { parseSettings } from '../../../protocol/settings/yaml.ts';
import { MINIMAL_SETTINGS, runKachi, runKachiJson, startCluster } from '../../support/cluster.ts';
import { startNats } from '../../support/servers/nats.ts';
import { createCertificate } from '../../support/servers/tls-proxy.js';
import { createTempDirectory } from '../../support/temporary.ts';

const PAGE = { url: 'http://a.example/', text: 'secured' };

function createJwt(issuer, subject, nats) {
  const encodeJwtPart = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
  const claims = { iat: 1, iss: issuer.getPublicKey(), sub: subject.getPublicKey(), nats: { version: 2, ...nats } };
  const text = `${encodeJwtPart({ typ: 'JWT', alg: 'ed25519-nkey' })}.${encodeJwtPart(claims)}`;
  return `${text}.${Buffer.from(issuer.sign(Buffer.from(text))).toString('base64url')}`;
}

test('an external nats-server with a token and TLS works, and a command with another data directory joins its cluster', async () => {
  const { cert, certPath, keyPath } = createCertificate('127.0.0.1');
  const directory = createTempDirectory({ 'page.jsonl': JSON.stringify(PAGE), 'cert.pem': cert });
  const server = await startNats('--auth', 's3cret', '--tls', '--tlscert', certPath, '--tlskey', keyPath);
  const nats = { servers: [server], token: `\${TOKEN}`, tls: { ca: 'cert.pem' } };
  onTestFinished(vi.unstubAllEnvs);
  vi.stubEnv('TOKEN', 's3cret');
  const { info } = await startCluster({ nats }, { directory });
  expect(JSON.stringify(info)).not.toContain('s3cret');
  await runKachiJson(directory, 'import', 'page.jsonl', '--data', 'elsewhere');
  expect((await runKachiJson(directory, 'search', 'secured')).total).toBe(1);

  vi.stubEnv('TOKEN', 'wrong');
  expect(await runKachi(directory, 'up', '--data', 'other')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('refused the credentials'),
  });
  await expect(connect({ nats: server, token: 's3cret' })).rejects.toThrow('certificate');
});

test('an external nats-server works with a credentials file', async () => {
  const [operator, system, account, user] = ['Operator', 'Account', 'Account', 'User'].map((kind) =>
    nkeys[`create${kind}`](),
  );
  const unlimited = { subs: -1, data: -1, payload: -1 };
  const limits = { ...unlimited, conn: -1, mem_storage: -1, disk_storage: -1, streams: -1, consumer: -1 };
  const directory = createTempDirectory({
    'page.jsonl': JSON.stringify(PAGE),
    'user.creds': `-----BEGIN NATS USER JWT-----\n${createJwt(account, user, { type: 'user', ...unlimited })}\n------END NATS USER JWT------

-----BEGIN USER NKEY SEED-----\n${Buffer.from(user.getSeed())}\n------END USER NKEY SEED------\n`,
    'server.conf': `operator: ${createJwt(operator, operator, { type: 'operator' })}
      system_account: ${system.getPublicKey()}
      resolver: MEMORY
      resolver_preload: {
        ${system.getPublicKey()}: ${createJwt(operator, system, { type: 'account', limits: { ...unlimited, conn: -1 } })}
        ${account.getPublicKey()}: ${createJwt(operator, account, { type: 'account', limits })}
      }`,
  });
  const server = await startNats('-c', join(directory, 'server.conf'));
  writeFileSync(
    join(directory, 'cluster.yaml'),
    JSON.stringify({ ...MINIMAL_SETTINGS, nats: { servers: [server], credentials: 'user.creds' } }),
  );
  expect(await runKachiJson(directory, 'import', 'page.jsonl')).toEqual({ indexed: 1, rejected: 0 });
  await expect(connect({ nats: server })).rejects.toMatchObject({ code: 'denied' });
});

test("Kachi's own server can use TLS", async () => {
  const { cert, key } = createCertificate('127.0.22.1');
  const directory = createTempDirectory({ 'cert.pem': cert, 'key.pem': key });
  const nats = {
    secret: 'a secret for this test',
    port: 19_000 + (process.pid % 1000),
    tls: { ca: 'cert.pem', cert: 'cert.pem', key: 'key.pem' },
  };
  const machines = [{ name: 'only', address: '127.0.22.1', nats: true }];
  const { client, info } = await startCluster({ nats, machines }, { directory, args: ['--machine', 'only'] });
  await client.importPages({ pages: [PAGE] });
  const reader = await connect(info);
  expect((await reader.search('secured')).total).toBe(1);
  await reader.close();
  await expect(connect({ ...info, tls: undefined })).rejects.toThrow('certificate');
});

test.each([
  ['machines: [{ name: a, address: 10.0.0.1, nats: true }]', 'does not listen beyond loopback without credentials'],
  ['machines: [{ name: a }, { name: a }]\nnats: { servers: [x] }', 'name of an earlier machine'],
  ['machines: [{ name: a, nats: true }]', 'needs an address'],
  [
    'machines: [{ name: a, address: h, nats: true }, { name: b, address: i, nats: true }]',
    'on one machine or on three',
  ],
  [
    'machines: [{ name: a }]\nnats: { servers: [x] }\nindex: { replicas: 2 }',
    'cluster.yaml:3: "index.replicas" is more than the machines',
  ],
])('the settings %j are rejected', (text, message) =>
  expect(() => parseSettings(text, 'cluster.yaml', {})).toThrow(message),
);
