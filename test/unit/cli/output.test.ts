import { expect, onTestFinished, test, vi } from 'vitest';
import { toCsv } from '../../../actors/cli/reports/csv.ts';
import { printJson } from '../../../actors/cli/terminal.ts';

const TEXT = '까치\x1b[2J\r\x7f\x9b\u202e\u2066\u2028';
const ESCAPED = String.raw`까치\u001b[2J\u000d\u007f\u009b\u202e\u2066\u2028`;

test('CSV escapes control characters, and keeps tabs and line feeds', () => {
  expect(toCsv([[TEXT, 'a\tb\nc', '\r=1']])).toBe(`"${ESCAPED}","a\tb\nc","'\\u000d=1"\r\n`);
});

test('JSON escapes control characters, and parses to the same value', () => {
  const write = vi.spyOn(process.stdout, 'write').mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  const value = { [TEXT]: `\\\x9b${TEXT}` };
  printJson(value);
  const [[output]] = write.mock.calls;
  expect(output).toMatch(/^[ -~까치]+\n$/);
  expect(JSON.parse(output)).toEqual(value);
});

test('CSV escapes cells that a spreadsheet would evaluate as formulas', () => {
  expect(toCsv([['=1+1', ' @x', 'a";=b', '까치\n']])).toBe(`"'=1+1","' @x","a"";=b","까치\n"\r\n`);
});
