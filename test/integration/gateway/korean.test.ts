import { beforeAll, describe, expect, test } from 'vitest';
import { getSignInLink, launchBrowser, signIn } from '../../support/browser.ts';
import { startCluster } from '../../support/cluster.ts';
import { renderPage, serveSite } from '../../support/servers/site.ts';
import { waitUntil } from '../../support/wait.ts';

/** Two English words in a row, other than a command. Names, URLs and settings are single tokens. */
const ENGLISH_PHRASE = /(?<![\w./-])(?!kachi )[A-Za-z][a-z]+ [a-z]{2,}\b/;

describe('the Korean interface', () => {
  let cluster;
  let site;
  let visitor;
  let operator;

  beforeAll(async () => {
    site = await serveSite(
      {
        '/': renderPage('까치', '둥지', ['/gone', '/broken', '/hidden', '/private']).replaceAll('more', '링크'),
        '/robots.txt': { headers: { 'content-type': 'text/plain' }, body: 'User-agent: *\nDisallow: /private' },
        '/broken': { status: 302 },
        '/hidden': '<!doctype html><meta name="robots" content="noindex"><title>숨김</title><p>숨김</p>',
      },
      '127.0.19.6',
    );
    const engine = await serveSite({ '*': { status: 500 } }, '127.0.19.7');
    cluster = await startCluster({
      crawl: { delay: 0, allowAddresses: ['127.0.19.6'] },
      engines: [{ name: 'town', type: 'searxng', url: engine.origin }],
      http: { limits: { verifications: 1 } },
    });
    const { openPage } = await launchBrowser(cluster.info.http);
    await cluster.client.crawl({ sites: [{ seed: site.origin }] });
    visitor = await openPage({ locale: 'ko-KR' });
    operator = await openPage({ locale: 'ko-KR' });
    await signIn(operator, getSignInLink(cluster));
    await waitUntil(async () =>
      /noindex/.test((await cluster.client.explain({ url: `${site.origin}/hidden` })).reason),
    );
  });

  async function expectKorean(page, expected) {
    const getText = () => page.locator('main').innerText();
    await expect.poll(getText).toContain(expected);
    // The search help that ends a results page has English example queries.
    const [text] = (await getText()).split('검색 도움말');
    expect(text).not.toMatch(ENGLISH_PHRASE);
    expect(await page.locator('main [lang=en]').allTextContents()).toEqual([]);
  }

  async function submitField(page, path, name, value) {
    await page.goto(path);
    await page.locator(`main input[name=${name}]`).first().fill(value);
    await page.keyboard.press('Enter');
  }

  test.each([
    ['a syntax error', '/search?match=all&q=(둥지', '괄호가 닫히지 않았습니다'],
    ['a failed engine', '/search?q=둥지', '엔진이 HTTP 500 코드로 응답했습니다'],
    ['an invalid filter', '/search?q=둥지&time_range=어제', '"어제" 값은 쓸 수 없습니다'],
    ['a missing page', '/없음', '그런 페이지가 없습니다'],
  ])('shows a visitor %s', async (_, path, expected) => {
    await visitor.goto(path);
    await expectKorean(visitor, expected);
  });

  test('shows a wrong key', async () => {
    await submitField(visitor, '/signin', 'token', 'wrong');
    await expectKorean(visitor, '유효하지 않은 키');
  });

  test('shows the rate limit', async () => {
    await visitor.goto('/search?q=둥지&verify=1');
    await visitor.goto('/search?q=둥지&verify=1');
    await expectKorean(visitor, '요청 한도를 넘었습니다');
  });

  test.each([
    ['/cluster', 'seed'],
    ['/alerts', 'url'],
  ])('shows an invalid URL in the form of %s', async (path, name) => {
    await submitField(operator, path, name, 'ftp://127.0.19.6/');
    await expectKorean(operator, 'https:// 형식으로 시작해야 합니다');
  });

  test('shows an unknown engine', async () => {
    await operator.goto('/alerts');
    const form = operator.locator('main form:has([name=engines])');
    await form.locator('summary').click();
    for (const [name, value] of Object.entries({ query: '둥지', email: 'reader@example.org', engines: '없음' }))
      await form.locator(`[name=${name}]`).fill(value);
    await operator.keyboard.press('Enter');
    await expectKorean(operator, '"없음" 엔진이 없습니다');
  });

  test('shows an unknown site', async () => {
    await operator.goto('/cluster/site?site=unknown.test');
    await expectKorean(operator, '"unknown.test" 사이트가 없습니다');
  });

  test.each([
    ['/', '수집하여 색인했습니다'],
    ['/hidden', '색인 금지(noindex)'],
    ['/private', 'robots.txt 규칙이 금지한 주소입니다'],
  ])('explains %s', async (path, expected) => {
    await operator.goto(`/cluster/explain?url=${site.origin}${path}`);
    await expectKorean(operator, expected);
  });

  test('shows a crawl problem', async () => {
    await operator.goto(`/cluster/site?site=${site.host}`);
    await expectKorean(operator, 'HTTP 302 응답에 이동할 웹 주소가 없습니다');
  });

  test('shows a dead link', async () => {
    await operator.goto(`/deadlinks?site=${site.origin}`);
    await operator.locator('main form[method=post] button').first().click();
    await expectKorean(operator, 'HTTP 302 응답에 이동할 웹 주소가 없습니다');
    await expectKorean(operator, '페이지를 찾을 수 없음');
  });

  test('the API gives the id and parameters beside the English message', async () => {
    const response = await fetch(`${cluster.info.http}/api/query`, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify({ query: 'nest AND', match: 'all' }),
    });
    expect((await response.json()).error).toMatchObject({
      code: 'syntax',
      message: '"AND" needs a word after it.',
      id: 'query.missingRightOperand',
      parameters: { operator: 'AND' },
    });
  });
});
