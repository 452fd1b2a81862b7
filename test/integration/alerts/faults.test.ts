import { beforeAll, expect, test } from 'vitest';
import { spawnKachi, startCluster } from '../../support/cluster.ts';
import { serveMail } from '../../support/servers/mail.js';
import { serveSite } from '../../support/servers/site.ts';
import { registerCleanup } from '../../support/temporary.ts';
import { waitUntil } from '../../support/wait.ts';

let mailServer;
let site;
let cluster;

beforeAll(async () => {
  mailServer = await serveMail();
  registerCleanup(mailServer.close);
  site = await serveSite({});
  cluster = await startCluster({ crawl: { delay: 0 }, mail: { smtp: mailServer.url } });
});

async function addWatch(name, every) {
  site.routes[`/${name}`] = 'first';
  const email = `${name}@example.org`;
  await cluster.client.addWatch({ url: `${site.origin}/${name}`, email, every });
  return email;
}

async function waitForAlertsActors() {
  let actors = [];
  await waitUntil(async () => {
    actors = (await cluster.client.status()).filter(({ kind }) => kind === 'alerts');
    return actors.length > 0;
  });
  return actors;
}

const waitUntilOutboxIsEmpty = () =>
  waitUntil(async () => (await waitForAlertsActors()).every(({ waiting }) => waiting === 0));

test('a subscription by a visitor is rejected unless alerts.visitors is set', async () => {
  await expect(cluster.client.subscribe({ email: 'a@example.org', query: 'a' })).rejects.toThrow('alerts.visitors');
});

test('a notification survives an SMTP outage and killed actors, and is resent with the same Message-ID', async () => {
  const email = await addWatch('killed', '1s');
  const killAlertsActor = async () => process.kill((await waitForAlertsActors())[0].pid, 'SIGKILL');
  mailServer.isDown = true;

  // The actor is killed while it fetches the page, while the notification is queued, and before the SMTP reply.
  await new Promise((resolve) => {
    site.routes['/killed'] = () => {
      site.routes['/killed'] = (_, response) => response.end('second');
      resolve();
    };
  });
  await killAlertsActor();
  site.server.closeAllConnections();
  await waitUntil(async () => (await waitForAlertsActors())[0].waiting === 1);
  await killAlertsActor();
  mailServer.onMail = async () => {
    mailServer.onMail = async () => undefined;
    await killAlertsActor();
  };
  mailServer.isDown = false;

  await waitUntil(() => mailServer.to(email).length === 2);
  await waitUntilOutboxIsEmpty();
  const [first, resent, ...otherMails] = mailServer.to(email);
  expect(first.text).toContain('- first\n+ second');
  expect([resent.messageId, resent.date, otherMails]).toEqual([first.messageId, first.date, []]);
});

test('two alerts actors send each notification exactly once', async () => {
  const names = Array.from({ length: 20 }, (_, index) => `shared${index}`);
  const emails = await Promise.all(names.map((name) => addWatch(name, '1s')));
  const second = spawnKachi(cluster.directory, ['actor', 'alerts', 'second']);
  await waitUntil(async () => (await waitForAlertsActors()).filter(({ checks }) => checks > 0).length === 2);
  for (const name of names) site.routes[`/${name}`] = 'second';
  await Promise.all([cluster.client.checkWatches({}), cluster.client.checkWatches({})]);
  await waitUntilOutboxIsEmpty();
  await second.stop();
  const mails = Map.groupBy(mailServer.mails, ({ recipients }) => recipients[0]);
  expect(emails.map((email) => mails.get(email)?.length)).toEqual(emails.map(() => 1));
});
