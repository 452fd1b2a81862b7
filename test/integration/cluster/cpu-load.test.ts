import { execFileSync, spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { getPriority } from 'node:os';
import { expect, onTestFinished, test } from 'vitest';
import { spawnKachi, startCluster } from '../../support/cluster.ts';

const BUSY_PROCESS_COUNT = 8;
const DOCUMENT_COUNT = 2000;

test('an import succeeds while its domain process shares a CPU with 8 busy processes', async () => {
  const { directory, client } = await startCluster();
  const { pid } = (await client.overview({})).actors.find(({ kind }) => kind === 'domain');

  // The load is confined to one CPU, so that the other test files keep the rest.
  const [, cpu] = /^Cpus_allowed_list:.*?(\d+)$/m.exec(readFileSync('/proc/self/status', 'utf8'));
  execFileSync('taskset', ['--all-tasks', '--cpu-list', '--pid', cpu, String(pid)]);
  for (let index = 0; index < BUSY_PROCESS_COUNT; index++) {
    // Each has its own session, because autogroups divide the CPU by session. It ends if this process is killed.
    const loop = `while kill -0 ${process.pid}; do :; done`;
    const busyProcess = spawn('taskset', ['--cpu-list', cpu, 'sh', '-c', loop], { detached: true, stdio: 'ignore' });
    onTestFinished(() => void busyProcess.kill('SIGKILL'));
  }

  const lines = Array.from({ length: DOCUMENT_COUNT }, (_, index) =>
    JSON.stringify({
      url: `http://a.example/${index}`,
      title: `Page ${index}`,
      text: `Magpies build nests. w${index}`,
    }),
  );
  const { stdout, stderr } = await spawnKachi(directory, ['--json', 'import', '-'], { input: lines.join('\n') }).ended;
  expect(JSON.parse(stdout), stderr).toEqual({ indexed: DOCUMENT_COUNT, rejected: 0 });
  expect(getPriority(pid)).toBe(getPriority());
});
