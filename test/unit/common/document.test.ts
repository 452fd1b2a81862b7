import * as fc from 'fast-check';
import { DomUtils, parseDocument } from 'htmlparser2';
import { expect, test } from 'vitest';
import { areDuplicates, computeFingerprint } from '../../../actors/common/document/fingerprint.ts';
import { LinkResolver } from '../../../actors/common/document/html/links.ts';
import { parseTextResponse } from '../../../actors/common/document/parser.ts';
import { resolveLink } from '../../../actors/common/url/links.ts';
import { normaliseUrl } from '../../../actors/common/url/urls.ts';

const parsePage = (body, headers = {}) =>
  parseTextResponse('http://a.example/dir/page', { status: 200, headers, body: Buffer.from(body) });
const listLinks = (html) => parsePage(html).document.links.map(([url]) => url.replace('http://a.example', ''));

test.each([
  ['<td>one</td><td>two</td><p>th<b>re</b>e<br>four', 'one\ntwo\nthree\nfour'],
  ['a &amp;  b&nbsp;c &lt;i&gt; hy&shy;phen', 'a & b c <i> hyphen'],
  [
    '<script>x = "<p>no"</script><STYLE>p{}</STYLE><!-- no --><svg><title>no</title><svg/></svg><template>no</template>yes',
    'yes',
  ],
  [`${'<div>'.repeat(100_000)}deep`, 'deep'],
])('the text of %.50s', (html, text) => expect(parsePage(html).document.text).toBe(text));

test('the first title is used, with white space collapsed', () => {
  expect(parsePage('<title> A &amp;\n B </title><title>C</title>').document.title).toBe('A & B');
});

test.each([
  ['<a href="x#top">1</a><A HREF=x>2</A><a href="#self"></a><a href="mailto:a@b"></a>', ['/dir/x']],
  ['<a href="?a=1&amp;b=2&copy=3">', ['/dir/page?a=1&b=2&copy=3']],
  ['<!-- <base href="/no/"> --><a href="x"></a><base href="../other/">', ['/other/x']],
  [
    '<frame src=f><iframe src=i></iframe><area href=m><meta http-equiv=refresh content="0; URL=\'r\'">',
    ['/dir/f', '/dir/i', '/dir/m', '/dir/r'],
  ],
  [
    '<link rel=next href=n><link rel=stylesheet href=s><link rel=alternate type=application/rss+xml href=f>',
    ['/dir/n', '/dir/f'],
  ],
  ['<a href="../../../%7euser/%ed%95%9c">', ['/~user/%ED%95%9C']],
])('the links of %s', (html, links) => expect(listLinks(html)).toEqual(links));

test('a link keeps its anchor, and is followed unless every duplicate is nofollow', () => {
  const { links } = parsePage(
    '<a href=x rel=nofollow>The <b>first</b></a> <a href=x>again</a> <a href=y rel="ugc NoFollow">y</a>',
  ).document;
  expect(links.map(([, ...rest]) => rest)).toEqual([
    ['The first', true],
    ['y', false],
  ]);
});

test.each([
  ['<meta name=ROBOTS content="follow, NOINDEX">', {}, false],
  ['<meta name=googlebot content=noindex>', {}, true],
  ['', { 'x-robots-tag': 'none' }, false],
  ['', { 'x-robots-tag': 'otherbot: noindex\nmax-image-preview: none' }, true],
  ['', { 'x-robots-tag': 'Kachi: noindex' }, false],
])('%s with %j is indexable: %s', (html, headers, expected) =>
  expect(parsePage(html, headers).isIndexable).toBe(expected),
);

test('EUC-KR is decoded, with the syllables that only CP949 has', () => {
  const body = Buffer.from('8c63b9e6b0a2c7cf', 'hex');
  expect(parsePage(body, { 'content-type': 'text/plain; charset=euc-kr' }).document.text).toBe('똠방각하');
});

const PROSE = 'A magpie builds a domed nest of sticks high in a tree, and lines it with mud and fine roots. '
  .repeat(6)
  .trim();

test.each([
  ['<nav>menu</nav><div class="site-footer">legal</div><p>body', 'body', 'menu\nlegal'],
  [`<div>brand</div><main><header><h1>Nests</h1></header><p>${PROSE}</main>`, `Nests\n${PROSE}`, 'brand'],
  [`<a href=/>Home</a> | <a href=/b>Birds</a><p>${PROSE}`, PROSE, 'Home | Birds'],
  [`<div class="page sidebar-left"><p>${PROSE}</div>`, PROSE, undefined],
  [`<div class=section><p>${PROSE}<div class=sidebar>A note</div></div>`, `${PROSE}\nA note`, undefined],
  ['<h1>Index</h1><ul><li><a href=a>Alpha</a><li><a href=b>Beta</a></ul>', 'Index\nAlpha\nBeta', undefined],
  ['<nav>only a menu</nav>', 'only a menu', undefined],
  [`<meta property=og:type content=article><div><p>${PROSE}</div><div id=comments>First!</div>`, PROSE, 'First!'],
])('main text and aside %#', (html, text, aside) => expect(parsePage(html).document).toMatchObject({ text, aside }));

test('metadata, language, hidden text and a script redirect are extracted', () => {
  const page =
    parsePage(`<html lang=en><meta name=Description content="About &amp; more"><meta name=keywords content="a, b">
    <meta name=date content=2024.3.5><link rel=canonical href=first><link rel=canonical href=second>
    <h2>까치의 둥지</h2><p>까치는 나무 위에 둥지를 짓는다. <span style="display: none">cheap <span>pills</span> here</span>
    <script>location.href = '/elsewhere'</script>`);
  expect(page).toMatchObject({
    document: {
      description: 'About & more',
      keywords: 'a, b',
      date: Date.UTC(2024, 2, 5),
      language: 'ko',
      headings: ['까치의 둥지'],
    },
    canonical: 'http://a.example/dir/first',
    hiddenText: 'cheap pills here',
    redirect: { url: 'http://a.example/elsewhere', by: 'script' },
  });
});

test("a link's query uses the page's encoding, which is the fallback encoding if none is declared", () => {
  const body = Buffer.from('<a href="/\xc7\xd1?q=\xc7\xd1">\xc7\xd1</a>', 'latin1');
  expect(parsePage(body).isGarbled).toBe(true);
  const page = parseTextResponse('http://a.example/', { headers: {}, body }, 'euc-kr');
  expect(page).toMatchObject({
    isGarbled: false,
    document: { links: [['http://a.example/%ED%95%9C?q=%C7%D1', '한', true]] },
  });
});

test.each([
  ['/a?utm_source=x&id=1&fbclid=y', '/a?id=1'],
  ['/a;jsessionid=0A1B?PHPSESSID=77', '/a'],
  ['/a?sid=0123456789abcdef0123', '/a'],
  ['/a?sid=12&session_id=7', '/a?sid=12&session_id=7'],
])('%s is stored as %s', (href, url) => expect(listLinks(`<a href="${href}">`)).toEqual([url]));

test('the fast path of LinkResolver agrees with the URL parser', async () => {
  const path = fc.string({ unit: fc.constantFrom(...'aa4//.-?%', '../', './') });
  const property = fc.property(path, path, (base, href) => {
    const url = normaliseUrl(`http://a.example/${base}`);
    expect(new LinkResolver(url, undefined, 'utf-8').resolve(href)).toBe(resolveLink(href, url));
  });
  await fc.assert(property, { seed: 4, numRuns: 5000 });
});

test('for any markup, each word that htmlparser2 extracts is in the main text or the aside', async () => {
  const tags = [
    '<p>',
    '</p>',
    '<div class=menu>',
    '</div>',
    '<nav>',
    '<main>',
    '<h1>',
    '<a href="x>y">',
    '</a>',
    '<b hidden>',
    '<li>',
  ];
  const unit = fc.constantFrom(
    ...tags,
    '<!-- c -->',
    '<script>a<b</script>',
    ' one ',
    ' 둘 ',
    ' &lt;3 ',
    ' < ',
    ' &bogus; ',
    '&nbsp;',
  );
  const words = (text) => (text.match(/\S+/g) ?? []).sort();
  const property = fc.property(fc.string({ unit, maxLength: 30, size: 'max' }), (html) => {
    const { text, aside = '' } = parsePage(html).document;
    const expected = DomUtils.textContent(parseDocument(html.replaceAll('<script>a<b</script>', '')));
    expect(words(`${text} ${aside}`)).toEqual(words(expected));
  });
  await fc.assert(property, { seed: 4, numRuns: 1500 });
});

test('the parser accepts arbitrary bytes, and returns only normalised links', async () => {
  const unit = fc.constantFrom(
    ...'<>/="\'&#;! \0\xc2\xa0\xff',
    '<a href=',
    '<svg',
    '<title>',
    '<!--',
    '<base href=',
    '<meta charset=',
    'utf-16',
  );
  const property = fc.property(fc.string({ unit, maxLength: 40, size: 'max' }), (html) => {
    for (const [url] of parsePage(Buffer.from(html, 'latin1')).document.links) expect(normaliseUrl(url)).toBe(url);
  });
  await fc.assert(property, { seed: 4, numRuns: 3000 });
});

test('duplicates have the same title, and identical or, if long, nearly identical text', () => {
  const long = Array.from({ length: 600 }, (_, number) => `word${(number * 7919) % 1009}`).join(' ');
  const isDuplicate = (a, b, title = 'Title') =>
    areDuplicates(computeFingerprint('Title', a), computeFingerprint(title, b));
  expect([
    isDuplicate('short', 'short'),
    isDuplicate(long, long),
    isDuplicate(`${long} Printed 10:41`, `${long} Printed 10:59`),
  ]).toEqual([true, true, true]);
  const rewritten = long.slice(0, 3200) + long.slice(3200).replaceAll('word', 'term');
  expect([
    isDuplicate('a red one', 'a blue one'),
    isDuplicate(long, long, 'Other'),
    isDuplicate(long, rewritten),
    isDuplicate('', ''),
  ]).toEqual([false, false, false, false]);
});

test('long pages with the same start and end are not duplicates if the middle differs', () => {
  const words = (stem) => Array.from({ length: 1500 }, (_, number) => `${stem}${number}`).join(' ');
  const getFingerprint = (stem) => computeFingerprint('Notice', `${words('head')} ${words(stem)} ${words('foot')}`);
  expect([
    areDuplicates(getFingerprint('rain'), getFingerprint('rain')),
    areDuplicates(getFingerprint('rain'), getFingerprint('snow')),
  ]).toEqual([true, false]);
});

test('pages with the same title and long template are not duplicates if their headings differ', () => {
  const terms = Array.from({ length: 600 }, (_, number) => `term${number}`).join(' ');
  const getFingerprint = (name) => parsePage(`<title>Shop</title><h1>${name}</h1><p>${terms}`).document.fingerprint;
  expect([
    areDuplicates(getFingerprint('Kettle'), getFingerprint('Kettle')),
    areDuplicates(getFingerprint('Kettle'), getFingerprint('Lamp')),
  ]).toEqual([true, false]);
});
