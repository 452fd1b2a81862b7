import { join } from 'node:path';
import { KachiError } from '../../../protocol/errors.ts';
import { type Delivery, interval, MAIL_DIRECTORY } from '../../../protocol/messages/notifications.ts';
import type { RunSummary, Subscription } from '../../../protocol/messages/subscriptions.ts';
import { mailAddress, mailLanguage } from '../../../protocol/settings/alerts.ts';
import { webUrl } from '../../../protocol/settings/values.ts';
import { createCommandContext, type GlobalOptions, readOption } from '../context.ts';
import { formatCount, formatTable, formatTime, printJson, printLine, printStderr, sanitizeText } from '../terminal.ts';

export interface SelectionOptions extends GlobalOptions {
  email?: string;
}

export interface SubscriptionOptions extends SelectionOptions {
  webhook?: string;
  feed?: string;
  every?: string;
  language?: string;
}

const DURATION_UNITS = Object.entries({ d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 });

export function readEmailOption({ email }: SelectionOptions): string | undefined {
  return readOption('--email', mailAddress.optional(), email);
}

export function readIntervalOption({ every }: { every?: string }): string | undefined {
  readOption('--every', interval.optional(), every);
  return every;
}

export function readEnginesOption({ engines }: { engines?: string }): string[] | undefined {
  return engines?.split(/[\s,]+/).filter(Boolean);
}

/** Validates and returns the request fields that `watch add` and `profile add` share. */
export function readSubscriptionOptions(options: SubscriptionOptions) {
  const { email, webhook, feed } = options;
  if ([email, webhook, feed].filter((value) => value !== undefined).length !== 1) {
    throw new KachiError('bad_setting', 'Specify exactly one of --email, --webhook and --feed.');
  }
  return {
    email: readEmailOption(options),
    webhook: readOption('--webhook', webUrl.optional(), webhook),
    feed,
    every: readIntervalOption(options),
    language: readOption('--language', mailLanguage.optional(), options.language),
  };
}

function formatInterval(ms: number): string {
  const [unit, unitMs] = DURATION_UNITS.find(([, candidateMs]) => ms % candidateMs === 0) as [string, number];
  return `${ms / unitMs}${unit}`;
}

/** Formats `ms` in local time, truncated to minutes. */
export function formatTimeOrNever(ms: number | undefined): string {
  return ms === undefined ? 'never' : formatTime(ms).slice(0, 16);
}

function formatRecipient({ email, webhook, feed }: Subscription): string {
  return email ?? webhook ?? `feed ${feed}`;
}

export async function printAddedSubscription(
  subscription: Subscription,
  description: string,
  options: GlobalOptions,
): Promise<void> {
  if (options.json) printJson(subscription);
  else
    printLine(
      sanitizeText(
        `${subscription.id}: ${description}, every ${formatInterval(subscription.everyMs)}, for ${formatRecipient(subscription)}.`,
      ),
    );
  if (subscription.problem) printStderr(sanitizeText(`The first check reported a problem: ${subscription.problem}`));
  if (subscription.feed) printStderr(`Its feed is at ${subscription.feedUrl}`);
  if (!subscription.email || options.server) return;
  const { settings, directory } = await createCommandContext(options);
  if (!settings.mail.smtp)
    printStderr(`mail.smtp is not set, so notices will be .eml files in ${join(directory.path, MAIL_DIRECTORY)}.`);
}

export function printSubscriptions<Item extends Subscription>(
  items: Item[],
  noun: string,
  formatTarget: (item: Item) => string,
  options: GlobalOptions,
): void {
  const rows = items.map((item) => [
    item.id,
    formatRecipient(item),
    formatInterval(item.everyMs),
    formatTimeOrNever(item.checkedAt),
    formatTimeOrNever(item.changedAt),
    formatTimeOrNever(item.dueAt),
    [
      formatTarget(item),
      item.problem && `(${item.problem})`,
      item.deliveryProblem && `(Not delivered. ${item.deliveryProblem})`,
    ]
      .filter(Boolean)
      .join(' '),
  ]);
  if (options.json) printJson(items);
  else if (items.length === 0) printStderr(`No ${noun} to show. "kachi ${noun} add" creates one.`);
  else
    printLine(
      formatTable([['ID', 'FOR', 'EVERY', 'LAST CHECK', 'LAST CHANGE', 'NEXT CHECK', noun.toUpperCase()], ...rows]),
    );
}

export function printRemovedCount(reply: { removed: number }, options: GlobalOptions): void {
  if (options.json) printJson(reply);
  else printLine(`Removed ${reply.removed}.`);
}

export async function printRunResult(result: RunSummary, options: GlobalOptions): Promise<void> {
  if (options.json) printJson(result);
  else printLine(`Checked ${result.checked}: ${result.changed} changed.`);
  for (const { target, reason } of result.problems) printStderr(sanitizeText(`${target}: ${reason}`));
  await printDeliveryResult(result.delivery, options);
}

/** Sets exit status 1 if any notification is undelivered, although it remains in the outbox for a retry. */
export async function printDeliveryResult(
  { sent, files, waiting, errors }: Delivery,
  options: GlobalOptions,
): Promise<void> {
  if (sent > 0) printStderr(`Sent ${formatCount(sent, 'notice')}.`);
  if (files.length > 0) {
    const dataDirectory = options.server
      ? "the alerts actor's data directory"
      : (await createCommandContext(options)).directory.path;
    const mailPath = join(dataDirectory, MAIL_DIRECTORY, files.length === 1 ? files[0] : '');
    printStderr(
      `No SMTP server is set (mail.smtp), so ${formatCount(files.length, 'notice')} went to .eml files: ${mailPath}`,
    );
  }
  if (waiting === 0) return;
  for (const error of errors) printStderr(sanitizeText(error));
  printStderr(
    `${formatCount(waiting, 'notice')} could not be delivered. "kachi up" retries, as does running this command again.`,
  );
  process.exitCode = 1;
}
