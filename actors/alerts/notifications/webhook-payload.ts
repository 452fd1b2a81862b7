import { floorToCodePoint } from '../../common/matching/snippet.ts';
import type { DatedNotification } from '../schema.ts';
import type { Message } from './message.ts';

/** Discord rejects a longer `content`, and its Slack-compatible endpoint a longer `text`. Slack allows more. */
const MAX_CHAT_LENGTH = 2000;
const DISCORD_SUPPRESS_EMBEDS = 4;
const CODE_FENCE = '```';
const ZERO_WIDTH_SPACE = '\u200b';
const SLACK_ENTITIES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;' };

/** The JSON body of a webhook. Slack reads `text`, Discord reads `content`, and both ignore unknown fields. */
export function createWebhookPayload({ id, at, content }: DatedNotification, rendered: Message): object {
  const { subject, url, text, html, unsubscribeUrl } = rendered;
  // The chat fields leave out the secret links, which everyone in a channel could use.
  const message = `${subject}\n\n${rendered.textWithoutLinks}`;
  return {
    id,
    kind: content.kind,
    at,
    subject,
    url,
    body: text,
    html,
    unsubscribeUrl,
    lines: content.kind === 'change' ? content.lines : undefined,
    results: content.kind === 'digest' ? content.sections.map(({ name, hits }) => ({ name, hits })) : undefined,
    text: formatSlackText(message),
    mrkdwn: false,
    unfurl_links: false,
    unfurl_media: false,
    content: formatDiscordContent(message, url),
    allowed_mentions: { parse: [] },
    flags: DISCORD_SUPPRESS_EMBEDS,
  };
}

/** Slack's mentions and labelled links are written in angle brackets. `mrkdwn: false` disables its other markup. */
function formatSlackText(message: string): string {
  const escaped = message.replace(/[&<>]/g, (character) => SLACK_ENTITIES[character]);
  return truncate(escaped, MAX_CHAT_LENGTH).replace(/&[a-z]*…$/, '…');
}

/** Discord has no plain-text mode, so the message is a code block, followed by a link to `url`. */
function formatDiscordContent(message: string, url: string): string {
  const isLinkable = /^https?:\/\/[^\s<>`]+$/.test(url) && url.length <= MAX_CHAT_LENGTH / 4;
  const [opening, closing] = [`${CODE_FENCE}\n`, `\n${CODE_FENCE}${isLinkable ? `\n<${url}>` : ''}`];
  // Only consecutive backticks can end the block.
  const code = message.replaceAll('`', `\`${ZERO_WIDTH_SPACE}`);
  return opening + truncate(code, MAX_CHAT_LENGTH - opening.length - closing.length) + closing;
}

function truncate(text: string, maxLength: number): string {
  return text.length <= maxLength ? text : `${text.slice(0, floorToCodePoint(text, maxLength - 2))}…`;
}
