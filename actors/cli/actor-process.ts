// Entry point of every actor process that a supervisor starts.
import { once } from 'node:events';
import { KachiError } from '../../protocol/errors.ts';
import type { ProcessSpec } from '../runtime/runtime.ts';
import type { StartReport } from '../supervisor/supervisor.ts';
import { startActors } from './start-actors.ts';
import { waitForStopSignal } from './terminal.ts';

const sendStartReport = (report: StartReport): Promise<unknown> =>
  new Promise((resolve) => process.send?.(report, resolve));

// The process must not outlive its supervisor. Its files are crash-consistent, so SIGKILL is safe.
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));

try {
  const [spec] = (await once(process, 'message')) as [ProcessSpec];
  const runtime = await startActors(spec);
  const stopped = waitForStopSignal();
  await sendStartReport({ actors: runtime.actors });
  await stopped;
  await runtime.stop();
  process.exit(0);
} catch (error) {
  await sendStartReport({ error: KachiError.from(error).toJSON() });
  process.exit(1);
}
