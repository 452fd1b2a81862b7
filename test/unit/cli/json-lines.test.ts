import { expect, test } from 'vitest';
import { readJsonLines } from '../../../actors/cli/reports/archive/json-lines.ts';

test.each([1, 2, 3, 100])('line numbers are correct for LF, CR and CRLF, in chunks of %i bytes', async (size) => {
  const bytes = Buffer.from('"까치"\r\n\r\n3\r4\n[\n6');
  const chunks = Array.from({ length: Math.ceil(bytes.length / size) }, (_, index) =>
    bytes.subarray(index * size, (index + 1) * size),
  );
  const entries = [];
  for await (const lines of readJsonLines(chunks))
    entries.push(...lines.map(({ number, value }) => [number, String(value)]));
  expect(entries).toEqual([
    [1, '"까치"'],
    [2, ''],
    [3, '3'],
    [4, '4'],
    [5, '['],
    [6, '6'],
  ]);
});
