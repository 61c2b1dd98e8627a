import { Argument, InvalidArgumentError, Option } from '@commander-js/extra-typings';
import { DURATION, millisecondsOf } from '../api/duration.ts';
import type { ObjectName } from '../api/names.ts';

/** Parses an option's value as a whole number. */
export const wholeNumber =
  (least: number, most = Number.MAX_SAFE_INTEGER) =>
  (text: string): number => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(
      `Give a whole number from ${least}${most < Number.MAX_SAFE_INTEGER ? ` to ${most}` : ''}.`,
    );
  };

/** In milliseconds. */
export function duration(text: string): number {
  if (DURATION.test(text)) return millisecondsOf(text);
  throw new InvalidArgumentError('Write it as 30d, 12h or 1h30m.');
}

/** Collects an option that may be given several times. */
export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export function objectName(text: string): ObjectName {
  const [namespace, name, more] = text.split('/');
  if (!namespace || !name || more !== undefined) throw new InvalidArgumentError('Write it as NAMESPACE/NAME.');
  return { namespace, name };
}

export const pathArgument = (): Argument<'<path>'> => new Argument('<path>', 'the secret, such as shop/db');

export const ifVersionOption = (): Option<'--if-version <version>', undefined, undefined, number> =>
  new Option(
    '--if-version <version>',
    'only if this is the current version; 0 means that the path must not exist',
  ).argParser(wholeNumber(0));
