import { type ErrorCode, KachiError } from '../../../protocol/errors.ts';

const HTTP_STATUS: Record<ErrorCode, number> = {
  syntax: 400,
  bad_request: 400,
  bad_setting: 400,
  too_large: 413,
  not_found: 404,
  denied: 403,
  overloaded: 503,
  unavailable: 503,
  not_owner: 503,
  timeout: 504,
  failed: 500,
};

export interface ResponseOptions {
  status?: number;
  headers?: Record<string, string>;
}

/** An error whose HTTP status and headers override the default for its `code`. */
export class HttpError extends KachiError {
  readonly responseOptions: ResponseOptions;

  constructor(code: ErrorCode, message: string, responseOptions: ResponseOptions) {
    super(code, message);
    this.responseOptions = responseOptions;
  }
}

export function getErrorResponseOptions(error: KachiError): ResponseOptions {
  return error instanceof HttpError ? error.responseOptions : { status: HTTP_STATUS[error.code] };
}

/** Resolves to the value of `promise` or to its error, for a page that renders either. */
export function catchAsValue<T>(promise: Promise<T>): Promise<T | KachiError> {
  return promise.catch(KachiError.from);
}
