import { Fault, isFault } from '../../api/fault.ts';
import { keyOf, type ObjectName } from '../../api/names.ts';
import { age, type Openers, openFor, OtherKeys, reseal, seal } from '../../platform/envelope.ts';

/** The scopes that let an object open a value, the narrowest first. A ClusterHSMSecret has no namespace. */
export const scopesOf = ({ namespace, name }: ObjectName): Record<'strict' | 'namespace' | 'cluster', string> => ({
  strict: keyOf({ namespace, name }),
  namespace: `${namespace}/*`,
  cluster: '*',
});

export const sealValue = async (value: Buffer, recipients: string[], scope: string): Promise<string> =>
  (await seal('value', value, recipients, scope)).toString('base64');

async function fileOf(sealed: string): Promise<Uint8Array> {
  const { armor } = await age();
  try {
    return sealed.includes('-----BEGIN') ? armor.decode(sealed) : Buffer.from(sealed, 'base64');
  } catch {
    return new Uint8Array();
  }
}

function refusalOf(key: string, cause: Error): Fault {
  const fix =
    cause instanceof OtherKeys
      ? 'if this pool replaces the one that it was sealed to, bring its identities with `kubectl hsm restore`, or else seal it again'
      : 'seal it again with `kubectl hsm seal`';
  return new Fault('SealRefused', `the sealed key "${key}" does not open: ${cause.message}; ${fix}`);
}

/** Opens a value, given in base64 or age's armor, if it was sealed for this object. */
export async function openValue(key: string, sealed: string, object: ObjectName, identities: Openers): Promise<string> {
  const value = await openFor('value', await fileOf(sealed), identities, Object.values(scopesOf(object))).catch(
    (error: unknown) => {
      throw isFault(error, 'InvalidInput') ? refusalOf(key, error) : error;
    },
  );
  if (!value) throw refusalOf(key, new Error(`it was not sealed for ${keyOf(object).replace(/^\//, '')}`));
  return value.toString('base64');
}

/** A value that only the `current` identities open is left as it is, so that a second run changes no file. */
export async function resealValue(
  sealed: string,
  recipients: string[],
  { all, current, past }: Record<'all' | 'current' | 'past', Openers>,
): Promise<string> {
  const file = Buffer.from(sealed, 'base64');
  const resealed = await reseal('value', file, all, recipients);
  const opens = (identities: Openers): Promise<boolean> =>
    openFor('value', file, identities, []).then(
      () => true,
      () => false,
    );
  return (await opens(current)) && !(await opens(past)) ? sealed : resealed.toString('base64');
}
