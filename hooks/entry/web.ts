// The web page, and the API's form of an error, for `kubectl hsm web`.
export { answerFailure } from '../rest/failure.ts';
export { webRouter } from '../web/router.ts';
