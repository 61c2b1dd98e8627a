/** What the address names. It is kept in the fragment, which no proxy logs. */
export interface Place {
  device?: string | undefined;
  path?: string | undefined;
}

export function currentPlace(): Place {
  const fragment = new URLSearchParams(location.hash.slice(1));
  return { device: fragment.get('device') || undefined, path: fragment.get('path') || undefined };
}

/** The one-time code in a link from `kubectl hsm web`. It is taken out of the address. */
export function takeCode(): string | undefined {
  const code = new URLSearchParams(location.hash.slice(1)).get('code') ?? undefined;
  if (code) history.replaceState(null, '', linkTo(currentPlace()));
  return code;
}

export function linkTo({ device, path }: Place): string {
  const fragment = new URLSearchParams({ ...(device && { device }), ...(path && { path }) });
  return `#${fragment.toString().replaceAll('%2F', '/')}`;
}

export function record(place: Place): void {
  if (linkTo(place) !== linkTo(currentPlace())) history.pushState(null, '', linkTo(place));
}
