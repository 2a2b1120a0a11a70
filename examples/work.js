/**
 * Your own code goes here. Returning tells Greatwait that the work finished; a throw makes it retry.
 *
 * @param {{ data: unknown, idempotencyKey: string }} delivery A `CallbackDelivery`, or a job made from one.
 * @param {string} [tenant] Only from the tenants recipe.
 */
export async function work({ data, idempotencyKey }, tenant = "you") {
  console.log(`Working on ${idempotencyKey} for ${tenant}:`, data);
}
