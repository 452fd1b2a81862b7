import { fileURLToPath } from 'node:url';
import { getDocument, PDFDateString } from 'pdfjs-dist/legacy/build/pdf.mjs';
import { MAX_TEXT_LENGTH } from '../../../../protocol/units.ts';
import { serveJobs } from '../../async/job-worker.ts';
import { toSingleLine } from '../../matching/snippet.ts';
import { type Document, MAX_TITLE_LENGTH } from '../document.ts';
import { TextBuilder } from '../text-builder.ts';

const MAX_FALLBACK_TITLE_LENGTH = 120;
/** CJK fonts refer to these predefined CMaps by name instead of embedding them. */
const CMAP_DIRECTORY = fileURLToPath(new URL('cmaps/', import.meta.resolve('pdfjs-dist/package.json')));

async function extractDocument(bytes: Uint8Array): Promise<Document> {
  const task = getDocument({ data: new Uint8Array(bytes), cMapUrl: CMAP_DIRECTORY, verbosity: 0 });
  try {
    const pdf = await task.promise;
    const builder = new TextBuilder();
    for (let pageNumber = 1; pageNumber <= pdf.numPages && builder.length < MAX_TEXT_LENGTH; pageNumber++) {
      const page = await pdf.getPage(pageNumber);
      for (const item of (await page.getTextContent()).items) {
        if (!('str' in item)) continue;
        builder.append(item.str);
        if (item.hasEOL) builder.breakLine();
      }
      builder.breakLine();
      page.cleanup();
    }
    const text = builder.toString();
    const info = (await pdf.getMetadata()).info as Record<string, unknown>;
    const getField = (name: string): string | undefined =>
      (typeof info[name] === 'string' && toSingleLine(info[name], MAX_TITLE_LENGTH)) || undefined;
    return {
      title: getField('Title') ?? toSingleLine(text.split('\n', 1)[0], MAX_FALLBACK_TITLE_LENGTH),
      text,
      links: [],
      description: getField('Subject'),
      keywords: getField('Keywords'),
      language: getField('Language'),
      date: PDFDateString.toDateObject(getField('ModDate') ?? getField('CreationDate') ?? '')?.getTime(),
      type: 'pdf',
    };
  } finally {
    await task.destroy();
  }
}

const jobs = { extractDocument };
export type PdfJobs = typeof jobs;
serveJobs(jobs);
