import type { ENGINE_MESSAGES } from '../../../../protocol/catalog/engine.ts';

export const ko: Record<keyof typeof ENGINE_MESSAGES, string> = {
  'engine.shardFailure': '엔진의 일부 샤드가 실패했거나 제한 시간을 넘겼습니다',
  'engine.shardsUnresponsive': '엔진의 일부 샤드가 응답하지 않았습니다',
  'engine.upstreamUnresponsive': '이 엔진이 사용하는 엔진들이 응답하지 않았습니다',
  'engine.requestFailed': '엔진에 요청할 수 없습니다: {@cause}',
  'engine.noFeedTemplate': '엔진 설명에 RSS 또는 Atom 결과용 템플릿이 없습니다',
  'engine.notFeed': '응답이 RSS 또는 Atom 형식이 아닙니다',
  'engine.notXml': '응답이 XML 형식이 아닙니다',
  'engine.notJson': '응답이 JSON 형식이 아닙니다',
  'engine.errorPage': '엔진이 오류 페이지로 응답했습니다',
  'engine.reportedError': '엔진이 오류를 보고했습니다: {@cause}',
  'engine.noResultList': '응답의 "{path}" 위치에 목록이 없습니다',
  'engine.contactAdvice': 'crawl.contact 설정에 메일 주소나 URL을 넣으면 분당 200회까지 요청할 수 있습니다',
  'engine.queueFull': '동시 요청은 {concurrency}개까지 허용되는데, 대기 중인 요청이 너무 많습니다',
  'engine.quotaExhausted': '분당 요청 한도({limit}회)를 모두 썼습니다',
  'engine.quota': '이 엔진은 분당 {limit}회까지 요청을 허용합니다',
  'engine.backoff': '{seconds}초 뒤에 다시 요청합니다',
  'engine.noDisjunction': '엔진이 OR 연산을 지원하지 않아 처음 {limit}개 조건만 요청했습니다',
  'engine.unsupportedQuery': '엔진의 문법으로는 이 검색어를 표현할 수 없습니다',
  'engine.partlyUnsupportedQuery': '엔진의 문법으로는 이 검색어의 일부를 표현할 수 없습니다',
  'engine.crossOriginRedirect':
    '엔진이 {origin} 주소로 리디렉션하는데, 그곳에는 키를 보내지 않습니다. url 설정을 확인하세요',
  'engine.replyTooLarge': '응답 크기가 한도({limit}MiB)를 넘습니다',
  'engine.rateLimited': '엔진이 요청 빈도를 제한했습니다(HTTP 429)',
  'engine.jsonDisabled':
    '엔진이 HTTP 403 코드로 응답했습니다. 엔진의 settings.yml 파일에서 search.formats 항목에 json 값을 추가하세요',
  'engine.wrongType':
    'type 설정을 확인하세요. elasticsearch 유형은 Elasticsearch 7.12, opensearch 유형은 OpenSearch 2.2 이상이 필요합니다',
  'engine.keyRejected': '엔진이 HTTP {status} 코드로 응답했습니다. 키를 확인하세요',
  'engine.requestRejected': '엔진이 요청을 거부했습니다(HTTP {status})',
  'engine.httpError': '엔진이 HTTP {status} 코드로 응답했습니다',
};
