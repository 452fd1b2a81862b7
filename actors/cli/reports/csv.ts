import { KachiError } from '../../../protocol/errors.ts';
import { escapeControlCharacters } from '../terminal.ts';

export interface FormatOptions {
  json?: boolean;
  csv?: boolean;
}

/** Spreadsheets evaluate a cell as a formula if it starts with one of these characters or their full-width forms. */
const FORMULA_PREFIX = /^\s*[=+\-@＝＋－＠]|^[\t\r]/;

export function requireSingleFormat({ json, csv }: FormatOptions): void {
  if (json && csv) throw new KachiError('bad_request', 'Give --json or --csv, not both.');
}

/**
 * Formats `rows` per RFC 4180. Every cell is quoted, so a spreadsheet that splits at semicolons cannot find a formula
 * inside one.
 */
export function toCsv(rows: string[][]): string {
  const quoteCell = (text: string): string =>
    `"${FORMULA_PREFIX.test(text) ? "'" : ''}${escapeControlCharacters(text).replaceAll('"', '""')}"`;
  return rows.map((row) => `${row.map(quoteCell).join(',')}\r\n`).join('');
}
