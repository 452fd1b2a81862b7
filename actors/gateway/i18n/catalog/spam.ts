import type { SPAM_MESSAGES } from '../../../../protocol/catalog/spam.ts';

export const ko: Record<keyof typeof SPAM_MESSAGES, string> = {
  'spam.hiddenText': '숨긴 텍스트',
  'spam.doorwayRedirect': '도어웨이 리디렉션',
  'spam.linkFarm': '링크 팜',
  'spam.keywordStuffing': '키워드 반복',
  'spam.parkedDomain': '파킹 도메인',
  'spam.salesWords': '한 문단의 단어 {wordCount}개 중 {count}개가 광고성 단어입니다',
  'spam.hiddenWord': '"{word}" 단어를 {count}번 보이지 않게 숨겼습니다',
  'spam.hiddenKeywords': '"{word}" 등의 키워드 목록을 보이지 않게 숨겼습니다',
  'spam.redirectTarget': '방문자를 곧바로 {url} 주소로 보냅니다',
  'spam.keywordLinks': '다른 사이트 {siteCount}곳으로 가는 키워드 링크가 대부분입니다',
  'spam.parkingPhrase': '"{phrase}" 문구가 있습니다',
};
