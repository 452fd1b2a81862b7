import { gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseSitemap } from '../../../actors/common/document/sitemap.ts';
import { createLibraryMatcher, createNgramMatcher } from '../../../actors/common/robots/path-matcher.ts';
import { parseRobotsTxt } from '../../../actors/common/robots/robots.ts';
import { normalisePatternEscapes, normaliseUrlEscapes } from '../../../actors/common/url/patterns.ts';
import { normaliseUrl } from '../../../actors/common/url/urls.ts';

const ORIGIN = 'http://a.example';
const isAllowed = (file, path) => parseRobotsTxt(ORIGIN, Buffer.from(file)).isAllowed(normaliseUrl(path, ORIGIN));

test.each([
  ['Disallow: /a[1]|b', '/a[1]|b', false],
  ["Disallow: /a?q='x", "/a?q='x", false],
  ['Disallow: /*?', '/a?', false],
  ['Disallow: /*?', '/a', true],
  ['Disallow: /%7Euser/%62', '/~user/b', false],
  ['Disallow: /a%2Ab%24', '/a*b$', false],
  ['Disallow: /a%2Ab', '/axb', true],
  ['Disallow: /한글', '/%ed%95%9c%ea%b8%80', false],
  ['Disallow: /*.php$', '/a.php?x', true],
  ['Disallow: /p\nAllow: /p?id=', '/p?id=1', true],
  ['Allow: /p\nDisallow: /p?id=', '/p?id=1', false],
  ['Disallow: /p\nAllow: /p', '/p', true],
  ['Disallow: /', '/robots.txt', true],
  ['Disallow: /\n\nUser-agent: Kachi', '/a', true],
  ['Allow: /\nUser-agent: kachi/1.0\nSitemap: /s.xml\nUser-agent: other\nDisallow: /', '/a', false],
])('%j allows %s: %s', (rules, path, expected) => {
  expect(isAllowed(`User-agent: *\n${rules}`, path)).toBe(expected);
  expect(isAllowed(`\ufeffUser-agent: *\n${rules}`.replaceAll('\n', '\r'), path)).toBe(expected);
});

test('a file that exceeds MAX_LIBRARY_STEPS is still enforced', () => {
  const file = `User-agent: *\n${Array.from({ length: 20_000 }, (_, number) => `Disallow: /*-${number}-*z`).join('\n')}`;
  expect([isAllowed(file, '/page-19999-xyz'), isAllowed(file, '/page-20000-xyz')]).toEqual([false, true]);
});

test('the n-gram matcher agrees with robots-parser', async () => {
  const text = fc.string({ unit: fc.constantFrom(...'aab/?*$|한', '%2A'), maxLength: 6 }).map((rest) => `/x${rest}`);
  const rule = fc.record({ pattern: text.map(normalisePatternEscapes), isAllowed: fc.boolean() });
  const property = fc.property(fc.array(rule), text.map(normaliseUrlEscapes), (rules, path) => {
    expect(createNgramMatcher(rules)(path)).toBe(createLibraryMatcher(rules)(path));
  });
  await fc.assert(property, { seed: 4, numRuns: 1500 });
});

const listSitemapUrls = async (body) =>
  (await parseSitemap(`${ORIGIN}/map`, { headers: {}, body: Buffer.from(body) }))?.map(
    ([url, , , kind = '']) => kind + url.slice(ORIGIN.length),
  );

test.each([
  [
    `\n\n<?xml version="1.0"?><urlset><url><loc> ${ORIGIN}/a?b=1&amp;c=2 </loc><i:image><i:loc>/i.png</i:loc></i:image></url></urlset>`,
    ['/a?b=1&c=2'],
  ],
  [gzipSync(`\ufeff${ORIGIN}/a\r\n\r\n${ORIGIN}/b`), ['/a', '/b']],
  ['<s:sitemapindex><s:sitemap><s:loc><![CDATA[/more.xml]]></s:loc></s:sitemap></s:sitemapindex>', ['feed/more.xml']],
  ['<rss><channel><link>/</link><item><link>/post</link><guid>12</guid></item></channel></rss>', ['/post']],
  ['<feed><link href="/"/><entry><link href="/post"/><link rel="edit" href="/edit"/></entry></feed>', ['/post']],
  [
    '<feed xml:base="/blog/"><entry xml:base="a/"><link href="1"/></entry><entry><link href="2"/></entry></feed>',
    ['/blog/a/1', '/blog/2'],
  ],
  ['<html><url><loc>/a</loc></url></html>', undefined],
  [`<urlset>${'<url>'.repeat(200_000)}`, []],
])('sitemap %#', async (body, urls) => expect(await listSitemapUrls(body)).toEqual(urls));

test('the robots.txt and sitemap parsers accept arbitrary text', async () => {
  const unit = fc.constantFrom(
    ...'<>/&;:*$%#\r\n\0\ud800é ',
    '<urlset>',
    '<url>',
    '<loc>',
    '</loc>',
    '<![CDATA[',
    'http://',
    'User-agent: *\n',
    'Allow:',
    'Sitemap:',
  );
  const property = fc.property(fc.string({ unit, maxLength: 40, size: 'max' }), async (text) => {
    expect(isAllowed(text, '/a')).toBe(true);
    for (const [url] of (await parseSitemap(`${ORIGIN}/`, { headers: {}, body: Buffer.from(text) })) ?? [])
      expect(normaliseUrl(url)).toBe(url);
  });
  await fc.assert(property, { seed: 4, numRuns: 1500 });
});
