import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { Bus } from '../../../protocol/transport/bus.ts';
import { runKachi, startCluster } from '../../support/cluster.ts';
import { startNats } from '../../support/servers/nats.ts';
import { createTempDirectory } from '../../support/temporary.ts';

const VERSION_ERROR = /incompatible version of Kachi is running on old\. Stop every machine/;

/** Publishes a status as version 0.1.0 does, without a `clusterVersion`. */
async function publishOldStatus(connection) {
  const bus = await Bus.connect(connection);
  const status = JSON.stringify({ kind: 'domain', id: 'abc', machine: 'old', state: 'idle', head: 0, domainCount: 0 });
  const timer = setInterval(() => bus.nats.publish('kachi.status.domain.abc', status), 50);
  onTestFinished(() => {
    clearInterval(timer);
    return bus.close();
  });
}

test.each([['up'], ['actor', 'broker']])('`%s` refuses to join actors of another cluster version', async (...words) => {
  const server = await startNats();
  const directory = createTempDirectory();
  writeFileSync(join(directory, 'cluster.yaml'), stringify({ nats: { servers: [server] } }));
  await publishOldStatus({ nats: server });
  expect(await runKachi(directory, ...words)).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(VERSION_ERROR),
  });
});

test('a running cluster excludes an actor of another version, and reports it', async () => {
  const { client, operatorConnection } = await startCluster();
  await publishOldStatus(operatorConnection);
  await expect.poll(async () => (await client.overview({})).problem).toMatch(VERSION_ERROR);
  expect((await client.overview({})).actors.map(({ machine }) => machine)).not.toContain('old');
});
