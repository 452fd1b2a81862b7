import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { StdioServerTransport, serveStdio } from '@modelcontextprotocol/server/stdio';
import { Semaphore, sleep } from '../../common/async/concurrency.ts';
import { createMcpServer } from '../../gateway/api/mcp.ts';
import { withCluster } from '../connection.ts';
import { createCommandContext, type GlobalOptions } from '../context.ts';
import { waitForStopSignal } from '../terminal.ts';

const POLL_INTERVAL_MS = 20;

export async function serveMcp(options: GlobalOptions): Promise<void> {
  // Validate the settings now, so that an invalid one fails the command instead of every tool call.
  await createCommandContext(options);
  const calls = new Semaphore();
  // The transport drops in-flight calls when its input ends, so the end of standard input is not propagated to it.
  const transport = new StdioServerTransport(process.stdin.pipe(new PassThrough(), { end: false }));
  // An MCP session may last for days. Connecting per call releases the data directory's lock for `kachi up`.
  const server = serveStdio(() => createMcpServer((work) => calls.run(() => withCluster(options, [], work))), {
    transport,
  });
  await Promise.race([once(process.stdin, 'end').then(() => waitUntilIdle(calls)), waitForStopSignal()]);
  await server.close();
}

/** Waits until the calls received before the end of standard input have been answered. */
async function waitUntilIdle(calls: Semaphore): Promise<void> {
  do await sleep(POLL_INTERVAL_MS);
  while (calls.load > 0);
}
