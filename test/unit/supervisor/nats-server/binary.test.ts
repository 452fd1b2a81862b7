import { execFileSync } from 'node:child_process';
import { hash } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, delimiter, join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { findNatsServer, RELEASE_NAME, unpackRelease } from '../../../../actors/supervisor/nats-server/binary.ts';
import { serveSite } from '../../../support/servers/site.ts';
import { createTempDirectory } from '../../../support/temporary.ts';

test('a downloaded release is unpacked only if it matches its published sum', async () => {
  const source = createTempDirectory();
  mkdirSync(join(source, RELEASE_NAME));
  writeFileSync(join(source, RELEASE_NAME, 'nats-server'), 'the program');
  const archive = execFileSync('tar', ['-cz', RELEASE_NAME], { cwd: source });
  const files = {
    SHA256SUMS: `${hash('sha256', archive)}  ${RELEASE_NAME}.tar.gz\n`,
    [`${RELEASE_NAME}.tar.gz`]: archive,
  };
  const site = await serveSite({ '*': (request, response) => response.end(files[basename(request.url)]) });

  expect(readFileSync(await unpackRelease(createTempDirectory(), site.origin), 'utf8')).toBe('the program');
  files[`${RELEASE_NAME}.tar.gz`] = Buffer.concat([archive, Buffer.of(0)]);
  await expect(unpackRelease(createTempDirectory(), site.origin)).rejects.toThrow('does not match');
});

test('the first supported server on PATH is used', async () => {
  const directories = ['2.9.10', '2.14.9', '2.15.0', '3.0.0'].map((version) => {
    const directory = createTempDirectory();
    writeFileSync(join(directory, 'nats-server'), `#!/bin/sh\necho nats-server: v${version}\n`, { mode: 0o755 });
    return directory;
  });
  onTestFinished(vi.unstubAllEnvs);
  vi.stubEnv('PATH', directories.join(delimiter));
  expect(await findNatsServer()).toBe(join(directories[2], 'nats-server'));
  vi.stubEnv('PATH', directories.toReversed().join(delimiter));
  expect(await findNatsServer()).toBe(join(directories[3], 'nats-server'));
});
