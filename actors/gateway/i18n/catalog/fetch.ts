import type { FETCH_MESSAGES } from '../../../../protocol/catalog/fetch.ts';

export const ko: Record<keyof typeof FETCH_MESSAGES, string> = {
  'fetch.httpStatus': 'HTTP {status}',
  'fetch.timeout': '{seconds}초 안에 응답을 다 받지 못했습니다',
  'fetch.cancelled': '연결하는 도중에 요청이 취소되었습니다',
  'fetch.invalidRedirect': 'HTTP {status} 응답에 이동할 웹 주소가 없습니다',
  'fetch.tooManyRedirects': '리디렉션이 연속 {limit}번을 넘습니다',
  'fetch.privateAddress':
    '{address} 주소는 사설 주소입니다. 허용하려면 crawl.allowAddresses 설정에 해당 대역을 추가하세요',
  'fetch.unreachable': '서버에 연결할 수 없습니다: {@cause}',
  'fetch.disallowed': 'robots.txt 규칙이 금지한 주소입니다',
  'fetch.disallowedUrl': 'robots.txt 규칙이 {url} 주소를 금지합니다',
  'fetch.robotsUnavailable': '{@cause}. robots.txt 파일을 읽을 수 없어 당분간 수집하지 않습니다',
  'fetch.robotsTooLarge': '압축을 푼 크기가 한도({limit}MB)를 넘습니다',
  'fetch.robotsStatus': 'HTTP {status} 코드로 응답했습니다',
  'fetch.robotsRedirects': 'robots.txt 리디렉션이 {limit}번을 넘어 파일이 없는 것으로 봅니다',
  'fetch.unreadablePdf': 'PDF 파일을 읽을 수 없습니다: {@cause}',
  'fetch.pdfTimeout': '{seconds}초 넘게 걸립니다',
  'fetch.pdfMemory': '메모리가 {limit}MB 넘게 필요합니다',
  'fetch.pdfReaderExited': '읽기 프로세스가 종료되었습니다',
  'fetch.offline': '호스트를 찾지 못했지만 다른 외부 호스트도 응답하지 않았습니다. 이 머신이 오프라인일 수 있습니다',
  'fetch.skippedAfterFailures': '같은 서버의 다른 주소가 실패하여 시도하지 않았습니다: {@cause}',
};
