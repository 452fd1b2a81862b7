// The examples in this file are model-written and model-labelled.
import { expect, test } from 'vitest';
import { parseTextResponse } from '../../../actors/common/document/parser.ts';
import { detectSpam, SPAM_RULES } from '../../../actors/common/spam/detector.ts';
import { isSoft404 } from '../../../actors/verifier/soft-404.ts';

const URL = 'https://site.example/page';
const PROSE = 'The magpie builds a domed nest of sticks in a tall tree. A pair keeps the same ground for years. ';

const parsePage = (html) =>
  parseTextResponse(URL, { status: 200, headers: {}, body: Buffer.from(html), isTruncated: false });
const findBrokenRule = (html, queryWords) => detectSpam({ ...parsePage(html), url: URL, queryWords })?.rule;
const createLinks = (count, getAnchor) =>
  Array.from({ length: count }, (_, index) => `<li><a href="https://s${index}.example/">${getAnchor(index)}</a>`).join(
    '',
  );
const createRefreshTag = (url) => `<meta http-equiv="refresh" content="0; url=${url}">`;
const createName = (index) => `${'BCDFGHKL'[index % 8]}a${'mnprstvz'[index >> 3]}by`;

const SPAM = [
  ['keyword stuffing', `<p>${PROSE}<p>${'cheap watches buy watches online best watches '.repeat(40)}`],
  ['keyword stuffing', `<p>${'온라인 카지노 바카라 사이트 추천 안전 토토 '.repeat(40)}`],
  ['keyword stuffing', `<p>${PROSE}<p>${'magpie feeder, magpie house, '.repeat(50)}`, ['magpie']],
  [
    'hidden text',
    `<p>${PROSE}<div style="display:none">cheap pills viagra cialis online pharmacy discount pills no prescription</div>`,
  ],
  ['hidden text', `<p>${PROSE}<span style="font-size:0">${'plumber london plumber leeds '.repeat(12)}</span>`],
  ['hidden text', `<p>${PROSE}<div style="position:absolute; left:-9999px">${'급전 대출 당일 대출 '.repeat(12)}</div>`],
  ['doorway redirect', `${createRefreshTag('https://shop.test/')}<p>${PROSE.repeat(5)}`],
  [
    'doorway redirect',
    `<title>Cheap casino bonus</title><script>location.href = "https://shop.test/";</script><p>${PROSE}`,
  ],
  ['link farm', createLinks(60, (index) => `${['cheap loans', 'casino bonus', 'best watches'][index % 3]} ${index}`)],
  ['link farm', createLinks(60, (index) => `magpie site ${index}`), ['magpie']],
  ['parked domain', '<title>birds.example</title><h1>This domain is for sale!</h1><p>Related searches: nests'],
  ['parked domain', '<title>birds.example is for sale</title><p>Make an offer'],
  ['parked domain', '<p>이 도메인은 판매 중입니다. 문의하세요.'],
];

test.each(SPAM)('%s is detected (%#)', (rule, html, queryWords = undefined) => {
  expect(findBrokenRule(html, queryWords)).toBe(rule);
});

test('every rule has examples', () => {
  expect(new Set(SPAM.map(([rule]) => rule))).toEqual(new Set(SPAM_RULES.map(({ name }) => name)));
});

test.each([
  ['an empty page', ''],
  ['a generated page', `<title>filler</title><p>${'filler text '.repeat(2000)}`],
  ['a hub of a test site', createLinks(200, (index) => `host ${index}`)],
  ['repeated prose', `<p>${'The magpie sings. '.repeat(300)}`, ['magpie']],
  ['an API index', `<ul>${'<li>magpie.open (magpie module)'.repeat(300)}</ul>`, ['magpie']],
  ['a shop', `<ul>${'<li>Feeder, 20% discount <button>Buy</button>'.repeat(100)}</ul>`, ['feeder']],
  ['a directory', createLinks(60, (index) => `University of ${createName(index)}`), ['university']],
  ['a closed tab', `<p>Birds<div style="display:none">${PROSE.repeat(20)}</div>`, ['magpie']],
  ['a move', `${createRefreshTag('https://new.test/')}<p>This site has moved. ${PROSE.repeat(5)}`],
  ['a move within a site', `${createRefreshTag('https://www.site.example/')}<p>${PROSE.repeat(5)}`],
  ['a note on parking', '<p>Squatters put up a page that says "this domain is for sale".'],
])('%s is not spam', (_, html, queryWords = undefined) => {
  expect(findBrokenRule(html, queryWords)).toBeUndefined();
});

test.each([
  ['<title>404 Not Found</title>', true],
  ['<title>Birds</title><h1>Oops! Page not found</h1><p>Try the search box.', true],
  ["<title>Birds</title><p>Sorry, the page you're looking for doesn't exist.", true],
  ['<title>새 도감</title><p>요청하신 페이지를 찾을 수 없습니다.', true],
  ['<title>How to fix 404 Not Found</title><p>Check the path.', false],
  ['<title>404</title><p>Room 404 is on the fourth floor.', false],
  [`<title>404 Not Found - HTTP guide</title><p>${PROSE.repeat(20)}`, false],
])('soft 404 (%#)', (html, expected) => {
  expect(isSoft404(parsePage(html).document)).toBe(expected);
});
