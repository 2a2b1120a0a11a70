// The little that the stores use of the AWS SDK, so that building the package does not need it installed.
declare module "@aws-sdk/client-dynamodb" {
  type Command = new (input: object) => object;
  export const GetItemCommand: Command;
  export const PutItemCommand: Command;
  export const QueryCommand: Command;
}
