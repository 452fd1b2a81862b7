import { destination, type Logger, pino } from 'pino';
import type { Settings } from '../../protocol/settings/schema.ts';

/** Logs JSON lines to standard error, synchronously so that a crash loses none. */
export function createLogger(settings: Settings, processName: string): Logger {
  return pino(
    { level: settings.log, base: { pid: process.pid, process: processName } },
    destination({ dest: 2, sync: true }),
  );
}
