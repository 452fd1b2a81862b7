import * as fc from 'fast-check';

/** Words that no analyser changes, in descending order of frequency. */
export const WORDS = Array.from({ length: 26 }, (_, index) => `z${String.fromCharCode(97 + index)}x`);
export const HOSTS = ['a.example', 'b.example', 'docs.b.example'];

export { createSeededRandom } from './random.js';

/** With `isCrawled`, the page also has `fields` that affect its score but not which queries match it. */
export function createRandomPage(random, number, isCrawled = false) {
  const createText = (maxWordCount) =>
    Array.from(
      { length: Math.floor(random() ** 2 * maxWordCount) },
      () => WORDS[Math.floor(random() ** 4 * WORDS.length)],
    ).join(' ');
  const page = {
    url: `http://${HOSTS[number % HOSTS.length]}/p${number}`,
    title: createText(4),
    text: createText(random() < 0.02 ? 400 : 30),
  };
  if (!isCrawled) return page;
  const inbound = {
    pages: Math.floor(random() ** 8 * 500),
    domains: Math.floor(random() * 2),
    anchors: [createText(4)],
  };
  return {
    ...page,
    fields: { inbound, headings: [createText(3), createText(6)], language: random() < 0.2 ? 'de' : 'en' },
  };
}

const wordArbitrary = fc.constantFrom(...WORDS, ...WORDS.slice(0, 4), 'zzzx');

/** Random queries as `{text, isMatch}`. `isMatch(page)` is a naive scan that shares no code with the index. */
export const { query: queryArbitrary } = fc.letrec((self) => {
  const containsPhrase = (words) => (page) =>
    [page.title, page.text].some((field) => ` ${field} `.includes(` ${words} `));
  const createGroupArbitrary = (operators, method) =>
    fc
      .tuple(fc.array(self('part'), { minLength: 2, maxLength: 3 }), fc.constantFrom(...operators))
      .map(([parts, operator]) => ({
        text: `(${parts.map(({ text }) => text).join(operator)})`,
        isMatch: (page) => parts[method](({ isMatch }) => isMatch(page)),
        hasPositiveTerm: parts.some(({ hasPositiveTerm }) => hasPositiveTerm),
        hasNegatedTerm: parts.some(({ hasNegatedTerm }) => hasNegatedTerm),
      }));
  const createLeaf = (text, isMatch) => ({ text, isMatch, hasPositiveTerm: true, hasNegatedTerm: false });
  return {
    query: self('part').filter(({ hasPositiveTerm }) => hasPositiveTerm),
    part: fc.oneof(
      { maxDepth: 3 },
      { arbitrary: wordArbitrary.map((text) => createLeaf(text, containsPhrase(text))), weight: 3 },
      fc
        .array(wordArbitrary, { minLength: 2, maxLength: 3 })
        .map((words) => createLeaf(`"${words.join(' ')}"`, containsPhrase(words.join(' ')))),
      fc.constantFrom(...WORDS).map((text) => createLeaf(`${text.slice(0, 2)}*`, containsPhrase(text))),
      wordArbitrary.map((text) => createLeaf(`title:${text}`, ({ title }) => title.split(' ').includes(text))),
      fc
        .constantFrom(...HOSTS)
        .map((host) => createLeaf(`site:${host}`, (page) => `.${new URL(page.url).host}`.endsWith(`.${host}`))),
      { arbitrary: createGroupArbitrary([' ', ' & ', ' AND ', ' and '], 'every'), weight: 2 },
      { arbitrary: createGroupArbitrary([' | ', ' OR ', ' or '], 'some'), weight: 2 },
      fc.tuple(self('part'), fc.constantFrom('!', '! ', '-', 'NOT ')).map(([part, operator]) => ({
        text: `${operator}(${part.text})`,
        isMatch: (page) => !part.isMatch(page),
        hasPositiveTerm: part.hasNegatedTerm,
        hasNegatedTerm: part.hasPositiveTerm,
      })),
    ),
  };
});
