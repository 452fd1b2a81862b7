import * as fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { computeDiff } from '../../../../actors/alerts/watches/diff.ts';

const diffTexts = (before, after, rules = {}) =>
  computeDiff({ before, after, refetched: after, times: [0, 3_600_000] }, { ignore: [], exact: false, ...rules });
const formatLines = ({ lines }) => lines.map(({ type, text }) => `${type} ${text}`.trim());

describe('computeDiff', () => {
  it('ignores spacing and volatile values', () => {
    const diff = diffTexts('1 hour ago\na  b\nb\nold', '2 hours ago\na b\nb\nnew');
    expect(formatLines(diff)).toEqual(['same b', 'removed old', 'added new']);
  });

  it('ignores what the patterns match, but not the rest of the line', () => {
    const ignore = ['Visitors: \\d+', '^Advert.*'];
    expect(diffTexts('Open. Visitors: 5\nAdvert one', 'Open. Visitors: 61', { ignore })).toBeUndefined();
    expect(diffTexts('Open. Visitors: 5', 'Shut. Visitors: 61', { ignore }).lines).toHaveLength(2);
  });

  it('shows a new row in a list of dates as one row', () => {
    const diff = diffTexts('2026-02-02\n2026-01-01', '2026-03-03\n2026-02-02\n2026-01-01');
    expect(formatLines(diff)).toEqual(['added 2026-03-03', 'same 2026-02-02']);
  });

  it('highlights the word that differs, deep in a long line', () => {
    const [old, next] = ['red', 'blue'].map((word) =>
      `${'lorem ipsum '.repeat(500)}${word} ${'dolor '.repeat(500)}`.trim(),
    );
    const { lines } = diffTexts(old, next);
    expect(lines.map(({ text, marks }) => text.slice(...marks[0]))).toEqual(['red', 'blue']);
    expect(lines[0].text.length).toBeLessThan(700);
  });

  it('truncates the diff and counts the omitted lines when a long page is rewritten', () => {
    const page = (word) => Array.from({ length: 3000 }, (_, line) => `${word} ${line}`).join('\n');
    const { lines, omitted } = diffTexts(page('old'), page('new'));
    expect(lines.filter(({ type }) => type === 'added')).toHaveLength(100);
    expect(lines.length + omitted).toBe(6000);
  });

  it('returns a diff exactly when plain lines differ, with every added line', async () => {
    const lines = fc.array(fc.constantFrom('a', 'b', 'c', '가', 'd e'), { maxLength: 12 });
    const property = fc.property(lines, lines, (before, after) => {
      const diff = diffTexts(before.join('\n'), after.join('\n'));
      expect(diff === undefined).toBe(before.join() === after.join());
      for (const line of after) if (!before.includes(line)) expect(formatLines(diff)).toContain(`added ${line}`);
    });
    await fc.assert(property, { seed: 7, numRuns: 300 });
  });
});
