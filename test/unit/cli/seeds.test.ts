import { join } from 'node:path';
import { expect, test } from 'vitest';
import { readSeeds } from '../../../actors/cli/crawl/seeds.ts';
import { createTempDirectory } from '../../support/temporary.ts';

const readSeedLine = (name, line) => readSeeds(join(createTempDirectory({ [name]: `# mine\n${line}\n` }), name));

test.each([
  ['seeds.txt', 'http://a.example/ My site'],
  ['seeds.txt', 'http://a.example/?a=1\tTitle'],
  ['seeds.txt', 'http://a.example/docs/,'],
  ['seeds.txt', 'http://a.example/,http://b.example/'],
  ['seeds.txt', '"http://a.example/","Title"'],
  ['seeds.csv', 'http://a.example,Title'],
])('a second column is rejected: %s with %j', (name, line) => {
  expect(() => readSeedLine(name, line)).toThrow(/line 2: the URL is followed by a second column/);
});

test.each([
  ['seeds.txt', 'http://a.example/1,2?to=a,http://b.example/'],
  ['seeds.csv', '"http://a.example/1,2 3"'],
])('a comma can be part of a URL: %s with %j', (name, line) => {
  expect(readSeedLine(name, line)).toEqual([line.replaceAll('"', '')]);
});
