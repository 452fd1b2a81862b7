import type { MailLanguage } from '../../../protocol/settings/alerts.ts';

const ENGLISH = {
  changeSubject: (page: string) => `Changed: ${page}`,
  changeIntro: 'A page that you watch has changed:',
  omittedNote: (count: number) => `More lines changed than are shown here: ${count}.`,
  failureSubject: (page: string) => `Cannot check: ${page}`,
  failureIntro: (day: string) => `A page that you watch has failed every check since ${day}:`,
  retryNote: 'Kachi keeps trying, and will write again when the page has changed.',
  digestSubject: (count: number, names: string) => `${count} new result${count === 1 ? '' : 's'}: ${names}`,
  postponedNote: (count: number) => `More results will follow in the next digest: ${count}.`,
  endedSubject: (subject: string) => `Subject removed: ${subject}`,
  endedIntro: 'A subject that you follow was removed from the directory, so your alert for it has ended:',
  frequency: {
    '1h': 'It will be checked hourly.',
    '1d': 'It will be checked daily.',
    '7d': 'It will be checked weekly.',
  },
  confirmSubject: 'Confirm your Kachi alert',
  confirmIntro: {
    watch: 'Someone asked Kachi to write to this address when this page changes:',
    query: 'Someone asked Kachi to write to this address when this search has new results:',
    subject: 'Someone asked Kachi to write to this address when this subject has new results:',
  },
  confirmLink: 'Confirm within a day',
  ignoreIfUnrequested: 'If that was not you, do nothing, and no alert will be sent.',
  unsubscribe: 'Unsubscribe',
  unsubscribeSection: 'Stop only this search',
  feed: 'Your notices as a private Atom feed',
  feedTitle: 'Kachi notices',
};
export type Translation = typeof ENGLISH;

const KOREAN: Translation = {
  changeSubject: (page) => `변경됨: ${page}`,
  changeIntro: '지켜보시는 페이지가 바뀌었습니다.',
  omittedNote: (count) => `이 밖에도 ${count}줄이 바뀌었습니다.`,
  failureSubject: (page) => `확인할 수 없음: ${page}`,
  failureIntro: (day) => `지켜보시는 페이지를 ${day}부터 확인하지 못하고 있습니다.`,
  retryNote: '계속 확인하면서, 페이지가 바뀌면 다시 알려 드리겠습니다.',
  digestSubject: (count, names) => `새 결과 ${count}건: ${names}`,
  postponedNote: (count) => `나머지 ${count}건은 다음 알림에서 보내 드립니다.`,
  endedSubject: (subject) => `주제 삭제됨: ${subject}`,
  endedIntro: '구독하시던 다음 주제가 디렉터리에서 삭제되어 알림을 종료합니다.',
  frequency: { '1h': '매시간 확인합니다.', '1d': '매일 확인합니다.', '7d': '매주 확인합니다.' },
  confirmSubject: '까치 알림 신청을 확인해 주세요',
  confirmIntro: {
    watch: '다음 페이지가 바뀌면 이 주소로 알려 달라는 신청을 받았습니다.',
    query: '다음 검색어에 새 결과가 나오면 이 주소로 알려 달라는 신청을 받았습니다.',
    subject: '다음 주제에 새 결과가 나오면 이 주소로 알려 달라는 신청을 받았습니다.',
  },
  confirmLink: '하루 안에 신청 확인하기',
  ignoreIfUnrequested: '신청하신 적이 없다면 그대로 두세요. 알림은 발송되지 않습니다.',
  unsubscribe: '수신 거부',
  unsubscribeSection: '이 검색만 그만 받기',
  feed: '내 알림을 Atom 피드로 보기',
  feedTitle: '까치 알림',
};

export const TRANSLATIONS: Record<MailLanguage, Translation> = { en: ENGLISH, ko: KOREAN };
