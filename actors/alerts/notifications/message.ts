import { escapeUTF8 } from 'entities/escape';
import { splitSnippet } from '../../../protocol/messages/query.ts';
import type { MailLanguage } from '../../../protocol/settings/alerts.ts';
import { sumBy } from '../../common/arrays.ts';
import { toSingleLine } from '../../common/matching/snippet.ts';
import type { DiffLine, Notification, NotificationContent } from '../schema.ts';
import { TRANSLATIONS, type Translation } from './i18n.ts';
import type { LinkSigner } from './link-signer.ts';
import { getNotificationAudience } from './notification.ts';

const MAX_SUBJECT_LENGTH = 150;
/** Characters that XML forbids, and the line separators and bidirectional controls that could spoof text. */
const UNPRINTABLE = /[\p{Cc}\p{Cs}\u2028-\u202e\u2066-\u2069\ufffe\uffff]/gu;

/** A notification rendered as plain text and HTML. */
export interface Message {
  subject: string;
  text: string;
  /** `text` without the links that unsubscribe or open the feed. */
  textWithoutLinks: string;
  html: string;
  /** The URL of the page that the notification is about. */
  url: string;
  unsubscribeUrl?: string;
}

type Block = Pick<Message, 'text' | 'html'> & { isAction?: true };
type MessageBody = Pick<Message, 'subject' | 'url' | 'unsubscribeUrl'> & { blocks: Block[] };
type LinkFactory = Pick<LinkSigner, 'createUrl' | 'getDirectoryUrl'>;

const DIFF_STYLES = {
  added: { sign: '+', tag: 'ins', line: 'background:#e6ffec;color:#111', mark: 'background:#abf2bc' },
  removed: { sign: '-', tag: 'del', line: 'background:#ffebe9;color:#111', mark: 'background:#ffc1c0' },
  same: { sign: ' ', tag: 'span', line: 'color:#666', mark: '' },
  gap: { sign: '…', tag: 'span', line: 'color:#666', mark: '' },
};

const replaceUnprintable = (text: string): string => text.replace(UNPRINTABLE, ' ');
const escapeHtml = (text: string): string => escapeUTF8(replaceUnprintable(text)).replaceAll('&apos;', '&#39;');
const renderAnchor = (url: string, label: string): string =>
  /^https?:\/\//i.test(url) ? `<a href="${escapeHtml(url)}">${escapeHtml(label)}</a>` : escapeHtml(label);

const renderParagraph = (text: string): Block => ({
  text: replaceUnprintable(text),
  html: `<p>${escapeHtml(text)}</p>`,
});
const renderHeading = (text: string): Block => ({
  text: `== ${replaceUnprintable(text)} ==`,
  html: `<h3>${escapeHtml(text)}</h3>`,
});
const renderActionLink = (url: string, label: string): Block => ({
  text: `${label}: ${url}`,
  html: `<p>${renderAnchor(url, label)}</p>`,
  isAction: true,
});

function renderPageLink(url: string, title = '', snippet = ''): Block {
  return {
    text: [title, url, snippet].filter(Boolean).map(replaceUnprintable).join('\n'),
    html: `<p>${renderAnchor(url, title || url)}${snippet && `<br>${escapeHtml(snippet)}`}</p>`,
  };
}

function renderDiff(lines: DiffLine[]): Block {
  const rows = lines.map(({ type, text, marks = [] }) => {
    const { sign, tag, line, mark } = DIFF_STYLES[type];
    const pieces = splitSnippet({ snippet: text, highlights: marks }).map((piece) =>
      piece.isMatch ? `<${tag} style="${mark}">${escapeHtml(piece.text)}</${tag}>` : escapeHtml(piece.text),
    );
    return `<div style="padding:2px 6px;${line}">${sign} ${pieces.join('')}</div>`;
  });
  return {
    text: lines.map(({ type, text }) => `${DIFF_STYLES[type].sign} ${replaceUnprintable(text)}`.trimEnd()).join('\n'),
    html: rows.join('\n'),
  };
}

async function renderBody(
  content: NotificationContent,
  audience: string,
  strings: Translation,
  links: LinkFactory,
): Promise<MessageBody> {
  switch (content.kind) {
    case 'change': {
      const { key, url, title, lines, omitted } = content;
      const blocks = [renderParagraph(strings.changeIntro), renderPageLink(url, title), renderDiff(lines)];
      if (omitted > 0) blocks.push(renderParagraph(strings.omittedNote(omitted)));
      return {
        subject: strings.changeSubject(title || url),
        url,
        blocks,
        unsubscribeUrl: await links.createUrl('watch', key),
      };
    }
    case 'failure': {
      const { key, url, reason, since } = content;
      const intro = strings.failureIntro(new Date(since).toISOString().slice(0, 10));
      const blocks = [renderParagraph(intro), renderPageLink(url, '', reason), renderParagraph(strings.retryNote)];
      return { subject: strings.failureSubject(url), url, blocks, unsubscribeUrl: await links.createUrl('watch', key) };
    }
    case 'digest': {
      const { sections, postponed } = content;
      const blocks: Block[] = [];
      for (const { key, name, hits } of sections) {
        blocks.push(renderHeading(name), ...hits.map(({ url, title, snippet }) => renderPageLink(url, title, snippet)));
        blocks.push(renderActionLink(await links.createUrl('profile', key), strings.unsubscribeSection));
      }
      if (postponed > 0) blocks.push(renderParagraph(strings.postponedNote(postponed)));
      const count = sumBy(sections, ({ hits }) => hits.length);
      const subject = strings.digestSubject(count, sections.map(({ name }) => name).join(', '));
      return {
        subject,
        url: sections[0].hits[0].url,
        blocks,
        unsubscribeUrl: await links.createUrl('digest', audience),
      };
    }
    case 'ended':
      return {
        subject: strings.endedSubject(content.subject),
        url: await links.getDirectoryUrl(),
        blocks: [renderParagraph(strings.endedIntro), renderParagraph(content.subject)],
      };
    case 'confirmation': {
      const url = await links.createUrl('confirm', content.key);
      const blocks = [renderParagraph(strings.confirmIntro[content.wish.kind]), renderParagraph(content.wish.target)];
      if (content.every) blocks.push(renderParagraph(strings.frequency[content.every]));
      return {
        subject: strings.confirmSubject,
        url,
        blocks: [...blocks, renderActionLink(url, strings.confirmLink), renderParagraph(strings.ignoreIfUnrequested)],
      };
    }
  }
}

export async function renderMessage(
  notification: Notification,
  defaultLanguage: MailLanguage,
  links: LinkFactory,
): Promise<Message> {
  const language = notification.language ?? defaultLanguage;
  const strings = TRANSLATIONS[language];
  const audience = getNotificationAudience(notification);
  const { blocks, subject, url, unsubscribeUrl } = await renderBody(notification.content, audience, strings, links);
  const textWithoutLinks = blocks.flatMap(({ text, isAction }) => (isAction ? [] : text)).join('\n\n');
  if (unsubscribeUrl) {
    blocks.push({ text: '-- ', html: '<hr>' }, renderActionLink(unsubscribeUrl, strings.unsubscribe));
    blocks.push(renderActionLink(await links.createUrl('feed', audience), strings.feed));
  }
  return {
    // A mail client would decode "=?…?=" as an RFC 2047 encoded word, so a page's title could inject any text.
    subject: toSingleLine(replaceUnprintable(subject).replaceAll('=?', '= ?'), MAX_SUBJECT_LENGTH),
    text: `${blocks.map(({ text }) => text).join('\n\n')}\n`,
    textWithoutLinks,
    html: `<div lang="${language}">\n${blocks.map(({ html }) => html).join('\n')}\n</div>\n`,
    url,
    unsubscribeUrl,
  };
}
