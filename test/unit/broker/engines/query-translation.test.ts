import { expect, test } from 'vitest';
import { createJsonService } from '../../../../actors/broker/engines/adapters/json-services.ts';
import { MAX_BRANCHES, SYNTAXES, translateQuery } from '../../../../actors/broker/engines/query-translation.ts';
import { parseQuery } from '../../../../protocol/query/parser.ts';

const getSyntax = (type) => SYNTAXES[type] ?? createJsonService(type, {}).syntax;
const translateForEngine = (type, query) => translateQuery({ tree: parseQuery(query) }, getSyntax(type));

test.each([
  ['searxng', 'a AND NOT b site:x.org', ['a -b site:x.org']],
  ['searxng', '(a | b) "c d"', ['a "c d"', 'b "c d"']],
  ['searxng', 'a !(b | c)', ['a -b -c']],
  ['searxng', 'a site:x.org/docs -site:x.org/docs/old', ['a site:x.org']],
  ['searxng', '"a !!g :ko <9" title:b lang:ko', ['"a g ko 9" b']],
  ['brave', 'a or b or "c d"', ['a OR b OR "c d"']],
  ['brave', 'a b | title:c', ['a b', 'intitle:c']],
  ['mediawiki', 'data* insource:/x/ site:x.org', ['data* "insource:/x/"']],
  ['naver', '"검색 엔진" -광고 | 로봇', ['검색 엔진', '로봇']],
  ['boolean', 'Multimedia and Hypermedia or Database', ['(Multimedia AND Hypermedia) OR Database']],
  ['boolean', 'a !(b site:x.org) -c', ['a AND NOT c']],
  ['kachi', 'a (b | link:http://x.org/)', ['(a & (b | link:http://x.org/))']],
])('for %s, %s translates to %j', (type, query, texts) => {
  const { branches, warning } = translateForEngine(type, query);
  expect(branches.map(({ text }) => text)).toEqual(texts);
  expect(warning).toBeUndefined();
});

test('Mojeek gets exclusions and the site in their own parameters', () => {
  expect(translateForEngine('mojeek', 'a -b -c site:x.org').branches).toMatchObject([
    { text: 'a', excluded: 'b c', site: 'x.org' },
  ]);
});

test('Elasticsearch gets a bool query', () => {
  const [branch] = translateForEngine('elasticsearch', 'a -"b c"').branches;
  const { query } = createJsonService('elasticsearch', {}).body({ branch, offset: 0 }, new Map());
  expect(query.bool.must).toMatchObject([
    { multi_match: { query: 'a' } },
    { bool: { must_not: [{ multi_match: { query: 'b c', type: 'phrase' } }] } },
  ]);
});

test('branches are bounded, and an incomplete translation has a warning', () => {
  const { branches, warning } = translateForEngine('searxng', '(a | b) '.repeat(200));
  expect(branches).toHaveLength(MAX_BRANCHES);
  expect(warning).toContain('first 8 alternatives');
  expect(translateForEngine('searxng', 'a link:http://x.org/')).toEqual({
    branches: [],
    warning: expect.stringContaining('cannot express'),
  });
});

test('operators are stripped from plain text', () => {
  expect(translateQuery({ text: '!wp why -not "this" OR that?' }, SYNTAXES.web).branches).toEqual([
    { text: 'wp why not this or that?' },
  ]);
});
