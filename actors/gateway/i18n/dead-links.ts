import { formatNumber } from './format.ts';

export const en = {
  deadLinks: {
    title: 'Dead links',
    check: 'Check the links now',
    checking: 'The links are being checked…',
    crawlProgress: (fetched: number, queued: number, failed: number) =>
      `Crawling the site: ${formatNumber(fetched)} fetched, ${formatNumber(queued)} queued, ${formatNumber(failed)} failed`,
    checkProgress: (checked: number, total: number) =>
      `Checking the links: ${formatNumber(checked)} of ${formatNumber(total)}`,
    paused: (site: string) => `${site} is paused, so its pages were not fetched again. Resume it for a current result.`,
    retryAfter: (site: string) => `${site} asked Kachi to wait. Next request:`,
    failed: 'The last check failed.',
    previous: 'Previous result',
    crawlErrors: 'Other errors of the crawl',
    referrers: 'Pages that link to this address',
    allReferrers: (count: number) => `All ${formatNumber(count)} pages`,
    neverChecked: 'This site’s links have not been checked yet.',
    none: 'Every link works.',
    checkedAt: 'Checked',
    pages: 'Pages read',
    links: 'Links tried',
    link: 'Link',
    from: 'Found on',
    fragments: 'Links to a missing part of a page',
    states: { dead: 'Dead', blocked: 'Blocked', unknown: 'Unknown' },
    json: 'The whole report as JSON',
  },
};

export const ko: typeof en = {
  deadLinks: {
    title: '끊긴 링크',
    check: '지금 링크 검사하기',
    checking: '링크를 검사하는 중…',
    crawlProgress: (fetched, queued, failed) =>
      `사이트를 수집하는 중: 가져옴 ${formatNumber(fetched)}, 대기 ${formatNumber(queued)}, 실패 ${formatNumber(failed)}`,
    checkProgress: (checked, total) => `링크를 검사하는 중: ${formatNumber(total)}개 중 ${formatNumber(checked)}개`,
    paused: (site) =>
      `${site} 수집이 멈춰 있어 페이지를 다시 가져오지 않았습니다. 최신 결과를 보려면 수집을 이어 하세요.`,
    retryAfter: (site) => `${site} 서버가 기다려 달라고 요청했습니다. 다음 요청:`,
    failed: '마지막 검사가 실패했습니다.',
    previous: '이전 결과',
    crawlErrors: '수집 중 생긴 다른 오류',
    referrers: '이 주소로 링크한 페이지',
    allReferrers: (count) => `페이지 ${formatNumber(count)}개 모두 보기`,
    neverChecked: '이 사이트의 링크는 아직 검사하지 않았습니다.',
    none: '끊긴 링크가 없습니다.',
    checkedAt: '검사',
    pages: '읽은 페이지',
    links: '검사한 링크',
    link: '링크',
    from: '링크가 있는 페이지',
    fragments: '페이지에 없는 위치를 가리키는 링크',
    states: { dead: '끊김', blocked: '차단됨', unknown: '알 수 없음' },
    json: '보고서 전체를 JSON으로 보기',
  },
};
