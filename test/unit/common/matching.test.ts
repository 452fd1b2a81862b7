import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { Analyser } from '../../../actors/common/analysis/analyser.ts';
import { createClauseEvaluator } from '../../../actors/common/matching/clause-evaluator.ts';
import { compileQuery } from '../../../actors/common/matching/query-compiler.ts';
import { QueryMatcher } from '../../../actors/common/matching/query-matcher.ts';
import { parseQuery } from '../../../protocol/query/parser.ts';

const URL = 'https://birds.example/page';
const analyser = new Analyser();
const createMatcher = (query) => new QueryMatcher({ tree: parseQuery(query) }, analyser);
const createDocument = (text) => ({ title: '', text, links: [] });

const word = fc.constantFrom('crow', 'Crows', 'crowd', 'jay', 'café', 'cafe', 'flies', 'fly', 'C++', 'extraordinarily');
const text = fc.array(word, { maxLength: 12 }).map((words) => words.join(' '));
const { query } = fc.letrec((self) => ({
  query: fc.oneof(
    { maxDepth: 3 },
    word,
    fc.tuple(word, word).map((words) => `"${words.join(' ')}"`),
    fc.tuple(self('query'), fc.constantFrom('&', '|', '& !'), self('query')).map((parts) => `(${parts.join(' ')})`),
  ),
}));

test('a page matches exactly when the index would find it, and its preview then shows no mismatch', async () => {
  await fc.assert(
    fc.property(query, text, text, (queryText, snippet, rest) => {
      const document = createDocument(`${snippet} ${rest}`);
      const isFound = createClauseEvaluator(URL, document, analyser)(compileQuery(parseQuery(queryText), analyser));
      const matcher = createMatcher(queryText);
      expect('summary' in matcher.matchDocument(URL, document)).toBe(isFound);
      if (isFound) expect(matcher.findPreviewMismatch({ url: URL, title: '', snippet })).toBeUndefined();
    }),
    { seed: 6, numRuns: 500 },
  );
});

test.each([
  ['nesting', 'Old nests fall. A nest holds eggs.', 2],
  ['mag*', 'A magpie is magnificent.', 2],
  ['까치', '까치가 울면 까치는 손님을 부른다.', 2],
  ['resume', 'Her résumé is short.', 1],
])('%s is counted in each of its forms', (queryText, words, count) => {
  expect(createMatcher(queryText).matchDocument(URL, createDocument(words)).summary.frequencies).toEqual([count]);
});

test('the snippet is the window that contains both query words', () => {
  const filler = 'The tree is tall and old. '.repeat(40);
  const { summary } = createMatcher('crow jay').matchDocument(
    URL,
    createDocument(`A crow. ${filler}A jay met a crow. ${filler}A jay.`),
  );
  expect(summary.snippet).toMatch(/^… .*A jay met a crow\..* …$/);
  expect(summary.frequencies).toEqual([2, 2]);
});
