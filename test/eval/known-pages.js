import { readFileSync } from 'node:fs';

/** Queries for the pages of Debian's documentation packages, each with a predicate for the expected hit. */
export const KNOWN_PAGES = readFileSync(new URL('./known-pages.tsv', import.meta.url), 'utf8')
  .split('\n')
  .filter((line) => line && !line.startsWith('#'))
  .map((line) => {
    const [query, urlSuffixes] = line.split('\t');
    // Translations share their file names, and a site may serve its English page instead.
    const expectedLanguage = /[가-힣]/.test(query) ? 'ko' : 'en';
    const isExpectedHit = ({ url, language = expectedLanguage }) =>
      language === expectedLanguage && urlSuffixes.split(' ').some((suffix) => url.endsWith(suffix));
    return { query, isExpectedHit };
  });
