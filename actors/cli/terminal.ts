import { styleText } from 'node:util';

/** Characters that control a terminal, end a line or reorder text. */
const CONTROL_CHARACTER = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** Replaces control characters with spaces, so that text from pages cannot inject terminal escape sequences. */
export function sanitizeText(text: string): string {
  return text.replace(CONTROL_CHARACTER, ' ');
}

/** Replaces each control character except tab and line feed with its JSON escape, such as `\u001b`. */
export function escapeControlCharacters(text: string): string {
  return text.replace(CONTROL_CHARACTER, (character) =>
    '\t\n'.includes(character) ? character : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export function applyStyle(style: Parameters<typeof styleText>[0], text: string): string {
  return process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, text) : text;
}

export function printLine(line: string): void {
  process.stdout.write(`${line}\n`);
}

export function printJson(value: unknown): void {
  printLine(escapeControlCharacters(JSON.stringify(value)));
}

let hasProgressLine = false;

/** Prints `line` to standard error, replacing any progress line. */
export function printStderr(line: string): void {
  process.stderr.write(`${hasProgressLine ? '\r\x1b[K' : ''}${line}\n`);
  hasProgressLine = false;
}

const PROGRESS_LOG_INTERVAL_MS = 5000;
let loggedAt = performance.now();

/** On a TTY, overwrites the progress line. Otherwise, prints `line` at most once per `PROGRESS_LOG_INTERVAL_MS`. */
export function showProgress(line: string): void {
  if (process.stderr.isTTY) {
    process.stderr.write(`\r\x1b[K${line.slice(0, (process.stderr.columns || 80) - 1)}`);
    hasProgressLine = true;
  } else if (performance.now() - loggedAt >= PROGRESS_LOG_INTERVAL_MS) {
    loggedAt = performance.now();
    printStderr(line);
  }
}

export function clearProgress(): void {
  if (hasProgressLine) process.stderr.write('\r\x1b[K');
  hasProgressLine = false;
}

export function formatCount(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

/** Formats `rows` as left-aligned columns. */
export function formatTable(rows: string[][]): string {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  return rows
    .map((row) =>
      row
        .map((cell, column) => sanitizeText(cell).padEnd(widths[column]))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}

let stopSignalPromise: Promise<void> | undefined;
let hasReceivedStopSignal = false;

/** Whether the promise of `waitForStopSignal` has resolved. */
export function isStopRequested(): boolean {
  return hasReceivedStopSignal;
}

/**
 * Resolves at the first SIGINT, SIGTERM or SIGHUP. Later signals are ignored, since `npm start` forwards a second
 * SIGINT.
 */
export function waitForStopSignal(): Promise<void> {
  stopSignalPromise ??= new Promise<void>((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => resolve());
  }).then(() => {
    hasReceivedStopSignal = true;
  });
  return stopSignalPromise;
}

/** Formats `ms` as `YYYY-MM-DD HH:MM:SS` in local time, or as an empty string if it is undefined. */
export function formatTime(ms: number | undefined): string {
  // The Swedish locale uses the ISO 8601 field order.
  return ms === undefined ? '' : new Date(ms).toLocaleString('sv');
}
