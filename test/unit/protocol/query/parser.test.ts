import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { KachiError } from '../../../../protocol/errors.ts';
import { parseQuery } from '../../../../protocol/query/parser.ts';
import { printQuery } from '../../../../protocol/query/tree.ts';

test.each([
  ...['a b', 'a & b', 'a&b', 'a && b', 'a AND b', 'a and b', 'ａ　ｂ'].map((query) => [query, '(a & b)']),
  ...['a | b', 'a|b', 'a OR b', 'a or b'].map((query) => [query, '(a | b)']),
  ...['a ! b', 'a !b', 'a -b', 'a NOT b', 'a AND NOT b', 'a and not b', 'a & !b'].map((query) => [query, '(a & !b)']),
  ['Multimedia and Hypermedia or Database', '((Multimedia & Hypermedia) | Database)'],
  ['a b OR c d', '((a & b) | (c & d))'],
  ['(a | b) c', '((a | b) & c)'],
  ['a -(b | "c d")', '(a & !(b | "c d"))'],
  ['a | !b', '(a | !b)'],
  ['NOT NOT a', '!!a'],
  ['“a b”', '"a b"'],
  ['"a AND b"', '"a AND b"'],
  ['data*', 'data*'],
  ['file not found', '(file & not & found)'],
  ['and a or', '(and & a & or)'],
  ['a or not b', '(a | (not & b))'],
  ['rock and', '(rock & and)'],
  ['well-known --force a - b wow!', '(well-known & --force & a & - & b & wow!)'],
  ['printf() x', '(printf() & x)'],
  ['SITE:example.org/docs -site:old.example.org', '(site:example.org/docs & !site:old.example.org)'],
  ['(link:http://a.example/x_(y)?p=1&q=2)', 'link:http://a.example/x_(y)?p=1&q=2'],
  ['title:"a b"', 'title:"a b"'],
  ['std::vector constructor:', '(std::vector & constructor:)'],
  ['title:"a|b" c', '(title:"a|b" & c)'],
])('%s is %s', (query, tree) => expect(printQuery(parseQuery(query))).toBe(tree));

test.each([
  ['  ', 0, 'empty'],
  ['a (b', 2, 'never closed'],
  ['a b)', 3, 'never opened'],
  [') a', 0, 'never opened'],
  ['a "b c', 2, 'quote'],
  ['a AND', 2, 'after'],
  ['| a', 0, 'before'],
  ['a & | b', 4, 'before'],
  ['a ()', 2, 'after'],
  ['a site: b', 2, 'value'],
  ['-a', 0, 'only excludes'],
  ['(NOT a) | !b', 1, 'only excludes'],
  [`${'('.repeat(5000)}a`, 65, 'nests'],
])('%.20s fails at %i', (query, position, words) => {
  expect(() => parseQuery(query)).toThrow(
    expect.objectContaining({ code: 'syntax', position, message: expect.stringContaining(words) }),
  );
});

test('any text parses, or fails with a position inside it', async () => {
  const unit = fc.constantFrom(...'ab ()"&|!-*:?\u3000\ud83d', 'site:', 'AND', ' not ', ' or ', 'link:');
  await fc.assert(
    fc.property(fc.string({ unit, minLength: 1 }), (query) => {
      try {
        return parseQuery(query).type !== undefined;
      } catch (error) {
        return error instanceof KachiError && error.position >= 0 && error.position < query.length;
      }
    }),
    { seed: 1, numRuns: 5000 },
  );
});
