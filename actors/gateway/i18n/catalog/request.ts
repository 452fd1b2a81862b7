import type { REQUEST_MESSAGES } from '../../../../protocol/catalog/request.ts';

export const ko: Record<keyof typeof REQUEST_MESSAGES, string> = {
  'request.unknownPage': '그런 페이지가 없습니다',
  'request.gatewayFailed': '게이트웨이에 오류가 생겼습니다. 원인은 로그에 있습니다',
  'request.postRequired': '요청을 JSON 형식의 POST 방식으로 보내세요',
  'request.rateLimited': '요청 한도를 넘었습니다. {seconds}초 뒤에 다시 시도하거나 http.limits.{quota} 설정을 높이세요',
  'request.keyInUrl':
    '키는 로그와 방문 기록에 남기 때문에 URL에 넣을 수 없습니다. "Authorization: Bearer KEY" 헤더로 보내거나 /signin 페이지에서 로그인하세요',
  'request.bodyTooLarge': '요청 크기가 한도({limit}바이트)를 넘습니다',
  'request.tooLarge': '요청 크기가 {byteCount}바이트로 한도({limit}바이트)를 넘습니다',
  'request.replyTooLarge': '응답 크기가 {byteCount}바이트로 NATS 서버의 한도를 넘습니다. 요청 범위를 줄이세요',
  'request.truncated': '요청이 도중에 끊겼습니다',
  'request.unknownHost':
    '이 게이트웨이는 해당 호스트 이름에 응답하지 않습니다. http.hosts 설정에 이름을 추가하거나 http.publicUrl 설정을 지정하세요',
  'request.crossSite': '다른 웹 사이트에서 보낸 요청입니다. 다른 사이트는 게이트웨이로 링크만 걸 수 있습니다',
  'request.emptyQuery': '검색어가 없습니다',
  'request.duplicateKey': '"{name}" 키가 이미 있습니다. 먼저 폐기하거나 다른 이름을 쓰세요',
  'request.unknownKey': '"{name}" 키가 없습니다',
  'request.invalidKey': '유효하지 않은 키입니다. 잘못 입력했거나 폐기된 키일 수 있습니다',
  'request.unknownCollection':
    '"{name}" 컬렉션이 없습니다. cluster.yaml 파일의 "collections" 항목에 선언하거나 다음 중 하나를 쓰세요: {collections}',
  'request.noResponders': '{subject} 요청에 응답할 액터가 실행 중이 아닙니다',
  'request.mailboxFull': '대기 중인 {subject} 요청이 너무 많습니다. 잠시 후 다시 시도하세요',
  'request.timeout': '{subject} 요청의 응답이 제한 시간 안에 오지 않았습니다',
  'request.cancelled': '{subject} 요청이 취소되었습니다',
  'request.subjectDenied': '이 NATS 사용자는 {subject} 요청을 보낼 권한이 없습니다',
  'request.disconnected': 'NATS 연결이 끊어졌습니다',
};
