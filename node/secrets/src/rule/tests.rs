use rstest::rstest;

use super::*;

/// Each credential is between « and ».
#[rstest]
// A password can look like anything.
#[case("DB_PASSWORD", "«X-Men-Rocks»")]
#[case("ADMIN_SECRET", "«1985.0412»")]
#[case("SMTP_PASS", "«change-the-world»")]
#[case("DB_PASSWORD", "«/Summer/rain.txt»")]
#[case("dbPwd", "«30days»")]
#[case("DB_PASS", "«a://b»")]
#[case("DB_PASS", "«k3y=a;cloak=db»")]
#[case("API_KEY", "«$uperman1»")]
#[case("DB_PASS", "«${DB_PASS:-tr0ub4dor}»")]
// An unknown name vouches for little, and a setting's for nothing that looks generated.
#[case("WALLET", "«lamp river socket mango»")]
#[case("APP_NAME", "«lamp river socket mango quiet tunnel harvest pencil orbit fabric dune wool»")]
#[case("DOOR", "«4821»")]
#[case("WIFI", "«correct-horse-battery»")]
#[case("DB_ROOT", "«p@ssw0rd!x»")]
#[case("LEGACY", "«ab=cd»")]
#[case("APP_NAME", "«x9Fq2LmZ7pTt4Kd8»")]
#[case("BOT_ID", "«xoxb-1234-5678-abcdefgh»")]
#[case("SESSION_ID", "«06a4e9b7-4a08-4f14-8377-e0c0db35d869»")]
#[case("SFTP_USERS", "«upload:sunshine»")]
#[case("AUTH_HEADER", "«Bearer sunshine»")]
#[case("REDIS_ARGS", "«--requirepass sunshine»")]
#[case("MQTT_BROKER", "«user:sunshine»")]
#[case("PROXY_HOST", "«proxy.example:8080:alice:sunshine»")]
#[case("REDIS_CMD", "«redis-cli -a sunshine»")]
#[case("ADMIN_USER", "«admin/Summer-Rain71»")]
#[case("OLD_DB", "«cobblestone#2019»")]
#[case("MAIL_SERVER", "«Blue-Otter-41»")]
#[case("APP_NAME", "«a1b2c-d3e4f-g5h6i»")]
#[case("DBMS", "«tr0ub4»")]
#[case("JWT_SEC", "«sunshine»")]
#[case("WEATHER_APP_ID", "«893f9a22620fe898334ce276d90417d0»")]
#[case("WALLET", r#"«["Lamp","river","socket","mango","quiet","tunnel","pen","orbit","fab","dune","wool","end"]»"#)]
// Only the secret part of a compound value.
#[case("DB", "pg://app:«1234/Summer»@db/x")]
#[case("DB", "pg://app:«sunshine»@db/x?user=me@shop.example")]
#[case("NOTIFY", "slack://«xoxb-1234-5678-abcdefgh»/general")]
#[case("APP", r#"{"passwords": {"db": "«sunshine»"}}"#)]
#[case("APP", r#"{"password": "«sunshine»", "host": "db"}"#)]
#[case("DB", "pg://app:«sunshine»@db:5432/x")]
#[case("DB", "pg://me@shop.example:«a/b@c#d»@db/x")]
#[case("DB", "redis://:«sunshine»@[::1]:6379/0")]
#[case("HOSTS", "https://a:«one»@es1:9200,https://b:«two»@es2:9200")]
#[case("SENTRY_DSN", "https://«893f9a22620fe898334ce276d90417d0»@o1.errors.example/42")]
#[case("HOOK_URL", "https://chat.example/services/T01/«x9Fq2LmZ7pTt4Kd8»")]
#[case("JDBC", "jdbc:pg://db/x?user=app&password=«sun;shine»&ssl=true")]
#[case("JDBC", "jdbc:sqlserver://db:1433;user=sa;password=«p@ss&word»;encrypt=true")]
#[case("DB_URL", "app:«sun@shine»@tcp(db:3306)/app")]
#[case("DB", "Server=db;User Id=sa;Password=«plum Otter 41»;")]
#[case("DB", "Driver={SQL Server};Pwd={«a;b=c}}d»};Uid=app")]
#[case("DB", "host=db password='«a b=c»' port=5432")]
#[case("DB", "host=db password=«'sun'shine»")]
#[case("CACHE", "cache:6380,password=«sunshine»,ssl=True")]
#[case("JAVA_OPTS", "-Xmx1g -Ddb.password=«sunshine»")]
#[case("APP", r#"{"db":{"host":"db","pass":"«sun\"shine»"},"debug":false}"#)]
#[case("API_TOKENS", r#"{"acme":"«sunshine»","«x9Fq2LmZ7pTt4Kd8»":true}"#)]
// Plain settings.
#[case("NODE_ENV", "production")]
#[case("PGPORT", "5432")]
#[case("GREETING", "hello")]
#[case("SSH_KEY", "~/.ssh/id_rsa")]
#[case("USE_AUTH", "true")]
#[case("BYPASS_CACHE", "yes")]
#[case("DB", "pg://$DB_USER:$PGPASSWORD@$DB_HOST:${DB_PORT:-5432}/$DB_NAME")]
#[case("API", "${BASE_URL}/api")]
#[case("AUTHORIZATION", "Bearer ${TOKEN}")]
#[case("API_KEY", "")]
#[case("API_KEY", "${OTHER_KEY}")]
#[case("DB", "pg://app:${DB_PASS}@${DB_HOST}:${DB_PORT}/x")]
#[case("API_KEY_HEADER", "X-Api-Key")]
#[case("REFRESH_TOKEN_TTL_MS", "86400000")]
#[case("KEYCLOAK_URL", "http://localhost:8080/auth")]
#[case("NODE_OPTIONS", "--max-old-space-size=4096")]
#[case("JAVA_TOOL_OPTIONS", "-Xms256m -Xmx2g")]
#[case("TENANT_ID", "06a4e9b7-4a08-4f14-8377-e0c0db35d869")]
#[case("CA", "-----BEGIN CERTIFICATE-----\nx9Fq2LmZ7pTt4Kd8\n-----END CERTIFICATE-----\n")]
fn finds_the_credentials(#[case] name: &str, #[case] marked: &str) {
    let value = marked.replace(['«', '»'], "");
    let mut found = value.clone();
    for Part { place, .. } in credentials_in(name, &value).into_iter().rev() {
        found.insert(place.end, '»');
        found.insert(place.start, '«');
    }
    assert_eq!(found, marked);
}
