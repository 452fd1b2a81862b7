import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { expectWaitNotice, spawnKachi, startCluster } from '../../support/cluster.ts';
import { listChildProcesses } from '../../support/processes.js';
import { renderPage, serveSite } from '../../support/servers/site.ts';
import { waitUntil } from '../../support/wait.ts';

const IMPORT_LINE = `${JSON.stringify({ url: 'http://a.example/', title: 'Magpie', text: 'A stored page' })}\n`;

let cluster;

beforeAll(async () => {
  cluster = await startCluster();
});

/** Suspends a process until the returned function is called or the test ends. */
function suspendProcess(pid) {
  process.kill(pid, 'SIGSTOP');
  const resume = () => process.kill(pid, 'SIGCONT');
  onTestFinished(resume);
  return resume;
}

test('`crawl` and `import` report that `up` has stopped, and finish after its restart', async () => {
  const site = await serveSite({ '/': () => undefined });
  const { directory, stop, restart } = await startCluster();
  const crawl = spawnKachi(directory, ['--json', 'crawl', site.origin, '--delay', '0']);
  const importing = spawnKachi(directory, ['--json', 'import', '-'], { keepsInputOpen: true });
  // A write that exceeds the pipe's buffer ends only when the command reads, which it does once it is connected.
  await new Promise((resolve) => importing.child.stdin.write(`${' '.repeat(1023)}\n`.repeat(1024), resolve));
  await waitUntil(() => site.paths().length > 0);
  await stop();
  importing.child.stdin.end(IMPORT_LINE);
  await Promise.all([crawl, importing].map((command) => expectWaitNotice(command, /has stopped.*"kachi up"/)));

  site.routes['/'] = renderPage('Home');
  await restart();
  for (const { ended } of [crawl, importing]) expect(JSON.parse((await ended).stdout)).toMatchObject({ indexed: 1 });
});

test('`import` reports an unresponsive shard, and an unresponsive nats-server', async () => {
  const { directory, client, child } = cluster;
  const shard = (await client.overview({})).actors.find(({ kind }) => kind === 'shard');
  const server = listChildProcesses(child.pid).find(({ command }) => command.includes('nats-server'));
  for (const [pid, pattern] of [
    [shard.pid, /shard is down or does not respond/],
    [server.pid, new RegExp(`process ${child.pid}.*nats-server does not answer`)],
  ]) {
    const resume = suspendProcess(pid);
    const importing = spawnKachi(directory, ['--json', 'import', '-'], { input: IMPORT_LINE });
    await expectWaitNotice(importing, pattern);
    resume();
    expect(JSON.parse((await importing.ended).stdout)).toEqual({ indexed: 1, rejected: 0 });
  }
});

// This is the last test of the shared cluster, since it leaves a store down.
test('`crawl` reports that the process which owns its domain is not running', async () => {
  const site = await serveSite({ '/': renderPage('Home') }, '127.0.41.1');
  const { directory } = cluster;
  const actor = spawnKachi(directory, ['actor', 'domain', '127.0.41.1']);
  await waitUntil(() => actor.output.stderr.includes('has joined'));
  await actor.stop();

  const crawl = spawnKachi(directory, ['--json', 'crawl', site.origin]);
  await expectWaitNotice(crawl, /which holds 127\.0\.41\.1, is not running/);
});
