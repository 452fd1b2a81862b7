import { readFileSync } from 'node:fs';
import { getErrorMessage, KachiError } from '../../../protocol/errors.ts';
import { getUrlError } from '../../../protocol/settings/values.ts';
import { decodeBody, UNKNOWN_ENCODING } from '../../common/document/encoding.ts';

const STANDARD_INPUT = 0;
/**
 * Matches whitespace, a separator after a quote or at the end, or a second URL outside the first one's query string.
 */
const SECOND_COLUMN = /\s|"[,;]|[,;]$|^[^?]*[,;]https?:\/\//;
const SECOND_COLUMN_MESSAGE =
  'is followed by a second column. Put one URL on each line, in double quotes if it has a space or a comma';

/** Reads one seed URL per line from `file`, or from standard input for `-`. Skips blank lines and `#` comments. */
export function readSeeds(file: string): string[] {
  let body: Buffer;
  try {
    body = readFileSync(file === '-' ? STANDARD_INPUT : file);
  } catch (error) {
    throw new KachiError('bad_setting', `Cannot read the seeds: ${getErrorMessage(error)}`);
  }
  const { text, encoding } = decodeBody({ headers: {}, body });
  return text.split(/\r\n?|\n/).flatMap((line, index) => {
    const cell = line.replace(/(^|\s)#.*/, '').trim();
    // CSV exports quote a cell that contains a comma.
    const quoted = /^"([^"]*)"$/.exec(cell)?.[1];
    const url = quoted ?? cell;
    if (url === '') return [];
    const isUndecodable = encoding === UNKNOWN_ENCODING && /[^\0-~]/.test(url);
    const hasSecondColumn =
      quoted === undefined && (SECOND_COLUMN.test(url) || (/\.csv$/i.test(file) && url.includes(',')));
    const problem = isUndecodable
      ? 'is not UTF-8. Save the file as UTF-8'
      : (getUrlError(url.replace(/^"/, '').split(/[\s,;"]/)[0]) ??
        (hasSecondColumn ? SECOND_COLUMN_MESSAGE : getUrlError(url)));
    if (problem) throw new KachiError('bad_setting', `${file}, line ${index + 1}: the URL ${problem}.`);
    return [url];
  });
}
