import { appendFileSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { MirrorDirectory } from '../../../actors/cli/reports/mirror/directory.ts';
import { PathAllocator } from '../../../actors/cli/reports/mirror/path-allocator.ts';
import { createTempDirectory } from '../../support/temporary.ts';

const MAIN_ORIGIN = 'http://a.example';

function writeMirror(root, paths) {
  const directory = new MirrorDirectory(root, 'a.example');
  directory.open(MAIN_ORIGIN);
  const files = paths.map((path) => directory.assignPath(MAIN_ORIGIN + path, 'text/html'));
  for (const file of files) directory.writeFile(file, Buffer.from(file.url));
  directory.close();
  return files.map(({ path }) => path);
}

test('allocated paths are safe, and unique on a case-insensitive file system', async () => {
  const edgeCaseSegments = [
    'a',
    'A',
    'a.html',
    '',
    '..%2F..',
    '%2e%2e%5c',
    '.git',
    'CON',
    '-rf',
    '%00',
    '%FF',
    '$(x)',
    '한'.repeat(99),
  ];
  const url = fc
    .tuple(fc.array(fc.constantFrom(...edgeCaseSegments), { maxLength: 8 }), fc.constantFrom('', '?a', '?b=/../c'))
    .map(([names, query]) => `${MAIN_ORIGIN}/${names.join('/')}${query}`);
  const property = fc.property(fc.uniqueArray(url, { maxLength: 30 }), (urls) => {
    const allocator = new PathAllocator(MAIN_ORIGIN, () => undefined);
    const paths = urls.map((candidate) => allocator.allocatePath(candidate, 'text/html').toLowerCase());
    expect(new Set(paths).size).toBe(urls.length);
    for (const path of paths) {
      expect(paths.some((other) => other.startsWith(`${path}/`))).toBe(false);
      expect(Buffer.byteLength(path)).toBeLessThan(1000);
      for (const name of path.split('/')) expect(name).toMatch(/^(?!con\b)[\w한][\w한.()-]{0,200}$/);
    }
  });
  await fc.assert(property, { seed: 7 });
});

test('a mirror modifies only files in its manifest, and follows no symbolic link', () => {
  const outside = createTempDirectory({ 'kept.html': 'mine' });
  const root = join(outside, 'copy');
  mkdirSync(root);
  writeFileSync(join(root, 'index.html'), 'mine');
  symlinkSync(outside, join(root, 'linked'));
  const urls = ['/', '/linked/kept.html', '/later/kept.html', '/file.html'];
  expect(writeMirror(root, urls).slice(2)).toEqual(['later/kept.html', 'file.html']);

  rmSync(join(root, 'later'), { recursive: true });
  symlinkSync(outside, join(root, 'later'));
  rmSync(join(root, 'file.html'));
  symlinkSync(join(outside, 'kept.html'), join(root, 'file.html'));
  appendFileSync(join(root, '.kachi-mirror'), `${JSON.stringify({ url: 'x', path: '../kept.html' })}\n`);
  expect(writeMirror(root, urls).map((path) => readFileSync(join(root, path), 'utf8'))).toEqual(
    urls.map((url) => MAIN_ORIGIN + url),
  );
  writeMirror(root, []);

  expect(readdirSync(root).sort()).toEqual(['.kachi-mirror', 'index.html', 'later', 'linked']);
  expect(readdirSync(outside).sort()).toEqual(['copy', 'kept.html']);
  for (const file of ['kept.html', 'copy/index.html']) expect(readFileSync(join(outside, file), 'utf8')).toBe('mine');
  expect(() => new MirrorDirectory(root, 'b.example')).toThrow('contains a mirror of a.example');
});
