// Runs watches and saved queries on three machines at loopback addresses, and injects a fault during each notification.
// Usage: npm run build && node test/faults/alerts.js
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '../../protocol/index.ts';
import { serveMail } from '../support/servers/mail.js';
import { Host, MACHINE_NAMES, waitUntil, writeSettings } from './hosts.js';
import { waitUntilHealthy } from './workload.js';

const SUBSCRIBERS_PER_ROLE = 10;
const every = '3s';
let version = 0;

const site = createServer((_, response) => response.end(`Edition ${version}.`));
await once(site.listen(0, '127.0.0.1'), 'listening');
const mailServer = await serveMail();
const { mails } = mailServer;

const directory = mkdtempSync(join(tmpdir(), 'kachi-faults-'));
const hosts = MACHINE_NAMES.map((name, index) => new Host(directory, name, `127.0.21.${index + 1}`));
const [a, b, c] = hosts;
writeSettings(directory, hosts, {
  nats: { port: 14_000 + (process.pid % 2000), routePort: 17_000 + (process.pid % 2000) },
  index: { shards: 1, replicas: 2 },
  crawl: { processes: 1, delay: 0 },
  mail: { smtp: mailServer.url },
});
let client;
const waitForRecovery = () => waitUntilHealthy(client, hosts);
const createAddresses = (role) =>
  Array.from({ length: SUBSCRIBERS_PER_ROLE }, (_, number) => `${role}${number}@example.org`);
const subscribers = [...createAddresses('watcher'), ...createAddresses('reader')];
const getMessageIds = (email) => new Set(mails.filter(({ to }) => to.text === email).map(({ messageId }) => messageId));

/**
 * Changes the pages, and checks that each subscriber is notified under exactly one Message-ID. `injectFault` runs at
 * the first mail, and returns the function that ends the fault.
 */
async function publishChange(description, injectFault = () => undefined) {
  const before = mails.length;
  const { heads } = await client.importPages({
    pages: [{ url: `https://example.org/${version + 1}`, title: 'News', text: 'magpie' }],
  });
  await waitUntil('the page to be searchable', async () => (await client.searchable({ heads })).searchable);
  let injection;
  // The mail has arrived, and the server has not yet acknowledged it to the sender.
  mailServer.onMail = async () => {
    mailServer.onMail = async () => undefined;
    injection = injectFault();
    await injection;
  };
  version++;
  await waitUntil(`the notifications after ${description}`, () =>
    subscribers.every((email) => getMessageIds(email).size >= version),
  );
  await (await injection)?.();
  await waitForRecovery();
  await waitUntil('empty outboxes', async () =>
    (await client.status()).every(({ kind, waiting }) => kind !== 'alerts' || waiting === 0),
  );
  await sleep(4000);
  assert.deepEqual(
    subscribers.filter((email) => getMessageIds(email).size !== version),
    [],
  );
  console.log(
    `${description}: ${subscribers.length} notifications, ${mails.length - before - subscribers.length} repeated with their Message-ID`,
  );
}

try {
  await Promise.all(hosts.map((host) => host.start()));
  client = await connect({ ...a.read('operator.json').connection, patienceMs: 120_000 });
  await waitForRecovery();
  for (const email of createAddresses('reader')) await client.addProfile({ query: 'magpie', email, every });
  for (const [number, email] of createAddresses('watcher').entries()) {
    await client.addWatch({ url: `http://127.0.0.1:${site.address().port}/${number}`, email, every });
  }
  await publishChange('no fault');
  await publishChange('a machine killed', () => a.stop('SIGKILL').then(() => () => a.start()));
  await publishChange('a machine frozen', () => {
    const send = b.signal('SIGSTOP');
    return () => send('SIGCONT');
  });
  await publishChange('a machine wiped', async () => {
    await c.stop('SIGKILL');
    c.wipe();
    return () => c.start();
  });

  const backup = join(directory, 'backup');
  await a.run('backup', backup);
  for (const host of hosts) await host.stop();
  for (const host of hosts) {
    host.wipe();
    await host.run('restore', backup, '--machine', host.name);
  }
  await Promise.all(hosts.map((host) => host.start()));
  await waitForRecovery();
  await publishChange('a restore');
} catch (error) {
  console.error(error, `\nThe machines' logs are in ${directory}`);
  process.exitCode = 1;
}
await Promise.all(hosts.map((host) => host.stop('SIGKILL')));
if (!process.exitCode) rmSync(directory, { recursive: true });
process.exit();
