import { sleep } from '../../common/async/concurrency.ts';
import { withCluster } from '../connection.ts';
import type { GlobalOptions } from '../context.ts';
import { clearProgress, printJson, printLine, showProgress } from '../terminal.ts';

const POLL_INTERVAL_MS = 300;

export async function drainDomains(target: string, options: GlobalOptions): Promise<void> {
  await withCluster(options, ['domain'], async (client) => {
    const { remaining: drained } = await client.drain({ target });
    for (let remaining = drained; remaining > 0; { remaining } = await client.drain({ target })) {
      showProgress(`Draining: ${remaining} of ${drained} remaining`);
      await sleep(POLL_INTERVAL_MS);
    }
    clearProgress();
    if (options.json) printJson({ drained });
    else printLine(`The domains of ${target} have been migrated.`);
  });
}
