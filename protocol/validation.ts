import { closest, distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { formatMessage } from './catalog/index.ts';
import { type ErrorCode, KachiError } from './errors.ts';

export interface ValidationIssue {
  path: PropertyKey[];
  message: string;
}

const MAX_REPORTED_ISSUES = 5;
const MAX_QUOTED_LENGTH = 60;

/** Returns `value` as parsed by `schema`, or throws an error that names each invalid field. */
export function validate<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  code: ErrorCode = 'bad_request',
): z.output<Schema> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const problems = listValidationIssues(schema, value).slice(0, MAX_REPORTED_ISSUES);
  throw new KachiError(code, problems.map((problem) => problem.message).join(' '));
}

/** Lists the validation errors of `value`, with a suggestion for each misspelt key. */
export function listValidationIssues(schema: z.ZodType, value: unknown): ValidationIssue[] {
  const issues = schema.safeParse(value, { reportInput: true, error: formatZodIssue }).error?.issues ?? [];
  return issues.flatMap((issue): ValidationIssue[] => {
    if (issue.code !== 'unrecognized_keys') {
      return [{ path: issue.path, message: formatProblem(issue.path, issue.message) }];
    }
    const knownKeys = issue.message.split(' ');
    return issue.keys.slice(0, MAX_REPORTED_ISSUES).map((key) => ({
      path: [...issue.path, key],
      message: `${formatMessage('validation.unknownKey', { field: formatValue(z.core.toDotPath([...issue.path, key])) })} ${suggestKey(key, knownKeys)}`,
    }));
  });
}

const TYPE_NAMES: Record<string, string> = {
  string: formatMessage('validation.string'),
  number: formatMessage('validation.number'),
  int: formatMessage('validation.integer'),
  boolean: formatMessage('validation.boolean'),
  array: formatMessage('validation.array'),
  object: formatMessage('validation.object'),
  record: formatMessage('validation.object'),
};

function formatZodIssue(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case 'unrecognized_keys':
      return issue.inst instanceof z.ZodObject ? Object.keys(issue.inst.shape).join(' ') : '';
    case 'invalid_type':
      if (issue.input === undefined) return formatMessage('validation.missing');
      return formatMessage('validation.mismatch', {
        expected: TYPE_NAMES[issue.expected] ?? issue.expected,
        value: formatValue(issue.input),
      });
    case 'invalid_value':
      return formatMessage('validation.mismatch', {
        expected: formatChoices(issue.values),
        value: formatValue(issue.input),
      });
    case 'too_big':
      return formatBound(issue.origin, issue.inclusive ? 'atMost' : 'under', issue.maximum);
    case 'too_small':
      return formatBound(issue.origin, issue.inclusive ? 'atLeast' : 'over', issue.minimum);
    default:
      return formatMessage('validation.invalid', { value: formatValue(issue.input) });
  }
}

function formatChoices(values: unknown[]): string {
  const [first, ...others] = values;
  if (typeof first !== 'string') return values.join(' or ');
  return others.length === 0
    ? formatMessage('validation.literal', { value: first })
    : formatMessage('validation.choice', { first, rest: formatChoices(others) });
}

function formatBound(origin: string, side: 'atMost' | 'atLeast' | 'under' | 'over', value: number | bigint): string {
  const bound = formatMessage(`validation.${side}`, { limit: value.toLocaleString('en') });
  if (origin === 'string')
    return formatMessage(value === 1 ? 'validation.oneCharacter' : 'validation.characters', { bound });
  if (origin === 'array') return formatMessage(value === 1 ? 'validation.oneItem' : 'validation.items', { bound });
  return formatMessage('validation.expected', { expected: bound });
}

function suggestKey(word: string, knownKeys: string[]): string {
  const typed = word.slice(0, MAX_QUOTED_LENGTH);
  const best = knownKeys.find((key) => key.toLowerCase() === typed.toLowerCase()) ?? closest(typed, knownKeys);
  const isNear = distance(typed.toLowerCase(), best.toLowerCase()) <= Math.max(2, typed.length / 3);
  return isNear && best
    ? formatMessage('validation.suggestion', { key: best })
    : formatMessage('validation.knownKeys', { keys: knownKeys.join(', ') || 'none' });
}

/** One sentence from the path of a field and its `problem`, such as "is missing". */
function formatProblem(path: PropertyKey[], problem: string): string {
  return path.length === 0
    ? formatMessage('validation.root', { problem })
    : formatMessage('validation.field', { field: formatValue(z.core.toDotPath(path)).slice(1, -1), problem });
}

/** Quotes a value for an error message, shortened. */
export function formatValue(value: unknown): string {
  if (Array.isArray(value)) return 'a list';
  if (typeof value === 'object' && value !== null) return 'a map';
  if (typeof value !== 'string') return String(value);
  return JSON.stringify(value.length > MAX_QUOTED_LENGTH ? `${value.slice(0, MAX_QUOTED_LENGTH)}…` : value);
}

/** The message for a `field` whose `value` is not what is `expected`. */
export function formatMismatch(field: string, expected: string, value: unknown): string {
  return formatProblem([field], formatMessage('validation.mismatch', { expected, value: formatValue(value) }));
}
