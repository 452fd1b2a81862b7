import { readdirSync, readFileSync } from 'node:fs';

/** The direct children of `pid`, from /proc. */
export function listChildProcesses(pid) {
  return readdirSync('/proc').flatMap((name) => {
    const stat = /^\d+$/.test(name) && readProcessStat(name);
    return stat?.parent === pid ? [{ pid: Number(name), command: stat.command }] : [];
  });
}

export function isRunning(pid) {
  return (readProcessStat(pid)?.state ?? 'Z') !== 'Z';
}

function readProcessStat(pid) {
  try {
    const [state, parent] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
    return {
      state,
      parent: Number(parent),
      command: readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' '),
    };
  } catch {
    return undefined;
  }
}
