import { MAX_SUBJECT_HITS, type Subject } from '../../../protocol/messages/alerts.ts';
import { wholeNumber } from '../../../protocol/settings/values.ts';
import { withCluster } from '../connection.ts';
import { type GlobalOptions, readOption } from '../context.ts';
import { applyStyle, formatCount, printJson, printLine, printStderr, sanitizeText } from '../terminal.ts';
import {
  formatTimeOrNever,
  printDeliveryResult,
  printRemovedCount,
  readEnginesOption,
  readIntervalOption,
} from './subscriptions.ts';

interface SubjectOptions extends GlobalOptions {
  every?: string;
  engines?: string;
  limit?: string;
  offset?: string;
}

function describeSubject({ query, count, isTruncated, refreshedAt, problem }: Subject, label: string): string {
  if (query === undefined) return sanitizeText(label);
  const limit = isTruncated ? ` (more match; only the best ${MAX_SUBJECT_HITS} are kept)` : '';
  const details = `${formatCount(count, 'result')} for ${query}${limit}, refreshed ${formatTimeOrNever(refreshedAt)}`;
  return sanitizeText(`${label}: ${details}${problem ? ` (${problem})` : ''}`);
}

export async function addSubject(path: string, words: string[], options: SubjectOptions): Promise<void> {
  const query = words.length > 0 ? words.join(' ') : undefined;
  const request = { path, query, every: readIntervalOption(options), engines: readEnginesOption(options) };
  const subject = await withCluster(options, ['alerts'], (client) => client.addSubject(request));
  if (options.json) printJson(subject);
  else printLine(describeSubject(subject, subject.path));
}

export async function listSubjects(options: GlobalOptions): Promise<void> {
  const { subjects } = await withCluster(options, ['alerts'], (client) => client.listSubjects({}));
  if (options.json) return printJson(subjects);
  for (const subject of subjects)
    printLine(describeSubject(subject, '  '.repeat(subject.path.split('/').length - 1) + subject.name));
  if (subjects.length === 0) printStderr('The catalogue is empty. "kachi subject add" creates a subject.');
}

export async function showSubject(path: string, options: SubjectOptions): Promise<void> {
  const limit = readOption('--limit', wholeNumber(0, MAX_SUBJECT_HITS).optional(), options.limit);
  const offset = readOption('--offset', wholeNumber(0), options.offset ?? 0);
  const subject = await withCluster(options, ['alerts'], (client) => client.showSubject({ path, limit, offset }));
  if (options.json) return printJson(subject);
  printLine(describeSubject(subject, subject.path));
  for (const child of subject.children) printLine(describeSubject(child, `  ${child.name}`));
  for (const [index, { url, title, snippet }] of subject.hits.entries()) {
    printLine(`\n${offset + index + 1}. ${applyStyle('bold', sanitizeText(title || url))}`);
    printLine(`   ${applyStyle('cyan', sanitizeText(url))}\n   ${sanitizeText(snippet)}`);
  }
}

export async function removeSubject(path: string, options: GlobalOptions): Promise<void> {
  const reply = await withCluster(options, ['alerts'], (client) => client.removeSubject({ path }));
  printRemovedCount(reply, options);
  if (reply.followers > 0) printStderr(`Ended ${formatCount(reply.followers, 'profile')} that followed it.`);
  await printDeliveryResult(reply.delivery, options);
}

export async function refreshSubjects(path: string | undefined, options: GlobalOptions): Promise<void> {
  const reply = await withCluster(options, ['alerts'], (client) => client.refreshSubjects({ path }));
  if (options.json) printJson(reply);
  else for (const subject of reply.subjects) printLine(describeSubject(subject, subject.path));
  await printDeliveryResult(reply.delivery, options);
}
