import { MIB } from '../../../protocol/units.ts';
import { runPeriodically } from '../../common/async/concurrency.ts';
import { DiskMonitor } from '../../runtime/disk.ts';
import type { Runtime } from '../../runtime/runtime.ts';

const CHECK_INTERVAL_MS = 250;
const FULL_DISK_BYTES = MIB;

/** Restarts nats-server once a full disk has space again. After a failed write, JetStream stays off until a restart. */
export class FullDiskWatchdog {
  #wasFull = false;

  /** For a failure that the server logs. It does not log them all, so `run` measures the disk too. */
  readonly recordFullDisk = (): void => {
    this.#wasFull = true;
  };

  async run({ dataDirectory, disk, log, signal }: Runtime, restart: () => void): Promise<void> {
    const physicalDisk = new DiskMonitor(dataDirectory, FULL_DISK_BYTES);
    const checkDisk = (): void => {
      this.#wasFull ||= !physicalDisk.hasSpace();
      if (!this.#wasFull || !disk.hasSpace()) return;
      log.warn('restarting nats-server, as the disk was full');
      restart();
      this.#wasFull = false;
    };
    checkDisk();
    await runPeriodically(CHECK_INTERVAL_MS, signal, checkDisk);
  }
}
