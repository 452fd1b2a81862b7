// Runs Google's robots.txt cases, times checks against worst-case files, and reads a directory of sitemaps.
// Usage: npm run bench -- robots CASES.jsonl SITEMAP_DIRECTORY
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseSitemap } from '../../../actors/common/document/sitemap.ts';
import { MAX_ROBOTS_BYTES, parseRobotsTxt } from '../../../actors/common/robots/robots.ts';
import { getOrigin, normaliseUrl } from '../../../actors/common/url/urls.ts';
import { quantile } from '../support/cluster.js';

const MIN_PASSED_COUNT = 370;
const MAX_CHECK_MS = 5;
const ORIGIN = 'http://a.example';
const [casesFile, sitemapDirectory] = process.argv.slice(2);

const cases = readFileSync(casesFile, 'utf8')
  .trim()
  .split('\n')
  .map((line) => JSON.parse(line))
  .filter(({ standard }) => standard);
const failed = cases.filter(({ robotstxt_base64: file, url: inputUrl, useragent, expected }) => {
  const url = normaliseUrl(inputUrl, ORIGIN);
  return (
    parseRobotsTxt(getOrigin(url), Buffer.from(file, 'base64'), useragent).isAllowed(url) !== (expected === 'allowed')
  );
});
console.log(`${cases.length - failed.length} of ${cases.length} standard cases pass. The others:`);
for (const { id, url, expected } of failed) console.log(`  ${id}: ${url} should be ${expected}`);

const toBinaryString = (number) => number.toString(2).replaceAll('0', 'a').replaceAll('1', 'b');
const RULES = {
  'plain rules': (number) => `/page/${number}`,
  'short wildcards': (number) => `/*${number}*z`,
  'long wildcards': (number) => `/${'*a'.repeat(200)}*${number}`,
  'one rule': () => `/${'*a'.repeat(250_000)}*c`,
  'substrings of the URL': (number) => `/*${toBinaryString(number)}*/$`,
};
const PATHS = [
  '/',
  '/page/about.html',
  `/${'a'.repeat(4000)}`,
  `/${Array.from({ length: 450 }, (_, number) => toBinaryString(number)).join('')}`,
];
// The largest files go to Kachi's own matcher, so the library's worst cases are among the smaller ones.
const SIZES = [1, 4, 16, 64, 256].map((divisor) => MAX_ROBOTS_BYTES / divisor);
const files = Object.entries(RULES).flatMap((rule) => SIZES.map((size) => [...rule, size]));
const timings = files.map(([name, createRule, size]) => {
  let text = 'User-agent: *\n';
  for (let number = 0; text.length < size; number++) text += `Disallow:${createRule(number)}\n`;
  const startedAt = performance.now();
  const robots = parseRobotsTxt(ORIGIN, Buffer.from(text));
  for (const path of PATHS) robots.isAllowed(ORIGIN + path);
  const readMs = performance.now() - startedAt;
  const checks = PATHS.map((path) => {
    const times = Array.from({ length: 21 }, () => {
      const before = performance.now();
      robots.isAllowed(ORIGIN + path);
      return performance.now() - before;
    });
    return quantile(times, 0.5);
  });
  return {
    file: name,
    KB: size / 1024,
    'read, ms': Math.round(readMs),
    'slowest URL, ms': Number(Math.max(...checks).toFixed(2)),
  };
});
console.table(timings);

const sitemaps = [];
for (const entry of readdirSync(sitemapDirectory, { recursive: true, withFileTypes: true })) {
  if (!entry.isFile()) continue;
  const links = await parseSitemap(`${ORIGIN}/`, {
    headers: {},
    body: readFileSync(join(entry.parentPath, entry.name)),
  });
  sitemaps.push({ file: entry.name, URLs: links?.length ?? 0 });
}
console.table(sitemaps);

const isSlow = timings.some((timing) => timing['slowest URL, ms'] > MAX_CHECK_MS);
if (cases.length - failed.length < MIN_PASSED_COUNT || isSlow || sitemaps.some(({ URLs }) => URLs === 0))
  process.exitCode = 1;
