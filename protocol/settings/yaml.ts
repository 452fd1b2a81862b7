import { type Document, isMap, isNode, isScalar, LineCounter, parseDocument, visit } from 'yaml';
import { getErrorMessage, KachiError } from '../errors.ts';
import { listValidationIssues } from '../validation.ts';
import { type Settings, settingsSchema } from './schema.ts';

type Environment = Record<string, string | undefined>;

const YAML_ADVICE: Record<string, string> = {
  TAB_AS_INDENT: 'This line is indented with a tab. YAML needs spaces.',
  MULTIPLE_DOCS: 'A second YAML document starts here. Remove the "---".',
};

/** Parses and validates the text of a cluster.yaml. Each error is reported as `file:line: message`. */
export function parseSettings(text: string, file: string, environment: Environment): Settings {
  const lineCounter = new LineCounter();
  const document = parseDocument(normaliseWhitespace(text), { lineCounter, merge: true, prettyErrors: false });
  const errors: string[] = [];
  const addError = (offset: number, message: string): void => {
    errors.push(`${file}:${lineCounter.linePos(offset).line}: ${message}`);
  };

  const [syntaxError] = document.errors;
  if (syntaxError) addError(syntaxError.pos[0], YAML_ADVICE[syntaxError.code] ?? `${syntaxError.message}.`);
  else substituteVariables(document, environment, addError);

  if (errors.length === 0) {
    const value = toPlainValue(document, file);
    const result = settingsSchema.safeParse(value);
    if (result.success) return result.data;
    for (const { path, message } of listValidationIssues(settingsSchema, value))
      addError(findKeyOffset(document, path), message);
  }
  throw new KachiError('bad_setting', errors.join('\n'));
}

/** Text pasted from a web page has no-break spaces where YAML needs plain ones: as indentation, and after a key. */
function normaliseWhitespace(text: string): string {
  return text
    .replace(/\r\n?/g, '\n')
    .replace(/^[ \u00a0-]*(?:\w+[ \u00a0]*:[ \u00a0]*)?/gm, (start) => start.replaceAll('\u00a0', ' '));
}

/** Fills in variables after parsing, so that a secret's characters are never read as YAML. */
function substituteVariables(
  document: Document,
  environment: Environment,
  addError: (offset: number, message: string) => void,
): void {
  visit(document, {
    // A key with nothing after it, as when its whole section is commented out, counts as absent.
    Pair: (_, pair) =>
      pair.value === null || (isScalar(pair.value) && pair.value.value === null) ? visit.REMOVE : undefined,
    Scalar: (_, node) => {
      if (typeof node.value !== 'string') return;
      node.value = node.value.replace(/\$\{(\w+)\}/g, (_whole, name: string) => {
        if (environment[name] === undefined)
          addError(node.range?.[0] ?? 0, `The environment variable ${name} is not set.`);
        return environment[name] ?? '';
      });
    },
  });
}

function toPlainValue(document: Document, file: string): unknown {
  try {
    return document.toJS() ?? {};
  } catch (error) {
    throw new KachiError('bad_setting', `${file}: ${getErrorMessage(error)}`);
  }
}

/** The offset in the source text of the key at `path`, or else of its nearest ancestor. */
function findKeyOffset(document: Document, path: PropertyKey[]): number {
  if (path.length === 0) return document.contents?.range?.[0] ?? 0;
  const parent = document.getIn(path.slice(0, -1), true);
  const node = isMap(parent)
    ? parent.items.find((pair) => isScalar(pair.key) && String(pair.key.value) === path.at(-1))?.key
    : document.getIn(path, true);
  return isNode(node) && node.range ? node.range[0] : findKeyOffset(document, path.slice(0, -1));
}
