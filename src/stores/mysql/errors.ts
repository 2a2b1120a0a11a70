import { fieldOf } from "../../support/values.js";

/** The server's error numbers. MariaDB shares them, except where named. */
const ERRNO = {
  mariadbRowChanged: 1020,
  nullNotAllowed: 1048,
  duplicateKey: 1062,
  noSuchTable: 1146,
  lockWaitTimeout: 1205,
  deadlock: 1213,
  noSuchSavepoint: 1305,
  transactionInProgress: 1568,
  lockedAndNoWait: 3572,
  checkFailed: 3819,
  mariadbCheckFailed: 4025,
};

const hasErrno =
  (...numbers: number[]) =>
  (error: unknown): boolean =>
    numbers.some((errno) => fieldOf(error, "errno") === errno);

/** Whether another writer got in the way. The statement then changed nothing, and can be tried again. */
export const isContention = hasErrno(
  ERRNO.nullNotAllowed,
  ERRNO.checkFailed,
  ERRNO.mariadbCheckFailed,
  ERRNO.mariadbRowChanged,
  ERRNO.duplicateKey,
  ERRNO.deadlock,
  ERRNO.lockWaitTimeout,
  ERRNO.lockedAndNoWait,
);

/** Whether the table has yet to be created. */
export const isMissingTable = hasErrno(ERRNO.noSuchTable);

/** Whether a savepoint has gone, and so has the transaction that it was set in. */
export const isMissingSavepoint = hasErrno(ERRNO.noSuchSavepoint);

/** Whether a statement was refused because a transaction is open. */
export const isTransactionInProgress = hasErrno(ERRNO.transactionInProgress);
